"""The REST routes that the observer and the relay share. The relay needs these, and none of the commands' models."""

# Method, path, command, and the field that `id` fills.
ROUTES = (
    ("GET", "/api/sessions", "sessions", None),
    ("POST", "/api/sessions", "start", None),
    ("POST", "/api/sessions/{id}/approve", "decide", "session"),
    ("POST", "/api/sessions/{id}/config", "config", "session"),
    ("POST", "/api/sessions/{id}/stop", "stop", "session"),
    ("GET", "/api/approval/{id}", "card", "card"),
    ("POST", "/api/inbox/{id}", "send", "session"),
)
