# Every installed hook sources this file's copy in the state folder, while Pulse is on.
# It is shell because it must work when Pulse's Python or package has gone.
python=$1 handler=$2 state=$3 event=$4

# Devin runs Claude Code's hooks too, and only its environment tells it apart.
[ -z "$DEVIN_PROJECT_DIR" ] || [ -n "$CLAUDE_CODE_ENTRYPOINT" ] || exit 0
# A session in the background has a terminal and dialogs too. The user reaches them with `claude attach`.
[ -z "$CLAUDE_JOB_DIR" ] || [ "$CLAUDE_CODE_ENTRYPOINT" != cli ] || export CLAUDE_CODE_SESSION_ATTENDED=1
# A waiter would keep `claude -p` from exiting.
[ "$event" != Wait ] || [ "$CLAUDE_CODE_SESSION_ATTENDED" = 1 ] || exit 0

handle() {
  [ -x "$python" ] && [ -e "$handler" ] && exec "$python" -I -S "$handler" "$state" "$event"
  IFS=:
  for other in "$python" $PATH; do
    [ ! -d "$other" ] || other=$other/python3
    case $other in /*) ;; *) continue ;; esac
    "$other" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null >/dev/null 2>&1 &&
      exec "$other" -I -S "$state/hooks/sidecar_hook.py" "$state" "$event"
  done
}

# The keys are OTHER_PROGRAMS_KEYS of the handler, which alone can tell whether one is at the top level.
may_be_foreign() {
  case $payload in *'"cursor_version"'* | *'"workspace_roots"'* | *'"hookEventName"'* | *'"timestamp"'*) return 0 ;; esac
  return 1
}

wake_observer() {
  read -r observer <"$state/observer.pid"
  kill -s URG "$observer"
} 2>/dev/null

# Most calls are answered at once, through the spool, and start no Python. For the rest the handler asks again.
if { [ "$event" = PreToolUse ] || [ "$event" = PermissionRequest ]; } &&
  [ "$CLAUDE_PID" = "$PPID" ] && [ -x "$python" ] && [ -e "$handler" ]; then
  payload=$(command -p cat) || exit 2
  spooled=$state/spool/$PPID.$$.0
  [ "$CLAUDE_CODE_SESSION_ATTENDED" != 1 ] || spooled=${spooled%0}1
  {
    # The observer signals when it has answered or holds the call. A poll may find the payload as soon as it is written.
    command -p sleep 1 >/dev/null 5>&- &
    trap 'kill $!' URG
    if printf %s "$payload" >&3; then
      if wake_observer; then wait $!; else kill $!; fi
      trap - URG
      # Only a whole answer ends in a newline.
      IFS= read -r answer <&4 && printf %s "$answer" && exit 0
      handle 2>&5
      exit 2
    fi
    kill $!
    trap - URG
  } 5>&2 2>/dev/null 3>"$spooled" <"$spooled" 4>"$spooled.answer" 4<"$spooled.answer"
  # The disk is full or read-only.
  printf %s "$payload" | { handle; exit 2; }
  exit
fi

# The two frequent hooks that only report leave their payload for the observer, and start no Python.
if [ "$event" = MessageDisplay ] || { [ "$event" = PostToolUse ] && [ ! -e "$state/mail" ]; }; then
  spooled=$state/spool/${CLAUDE_PID##*[!0-9]*}.$$
  # A payload straight from Claude Code needs no look, and the shell is slow to read a large one.
  if [ -e "$handler" ] && [ "$CLAUDE_PID" = "$PPID" ]; then
    { command -p cat >"$spooled"; } 2>/dev/null
  elif payload=$(command -p cat) && [ -e "$handler" ] && ! may_be_foreign; then
    { printf %s "$payload" >"$spooled"; } 2>/dev/null
  else
    printf %s "$payload" | handle
  fi
  # A reply's lines can wait for the next poll. A result that waited would delay the next call.
  [ "$event" = MessageDisplay ] || wake_observer
  exit 0
fi

handle

# There is no Python at all. A deleted Pulse stays silent, and so does one that would block nothing.
[ "$event" != Codex ] || event=PreToolUse CLAUDE_CODE_SESSION_ATTENDED=
[ "$event" = PreToolUse ] || [ "$event" = PreSkillShellCommand ] || exit 0
[ -e "$handler" ] || exit 0
payload=$(command -p cat)
[ -z "$CLAUDE_PID" ] && may_be_foreign && exit 0
gate=$(command -p tr -d ' \n' 2>/dev/null <"$state/gate.json")
has() { case $gate in *"$1"*) return 0 ;; esac; return 1; }
can_ask=$CLAUDE_CODE_SESSION_ATTENDED
if has '"halted":{"' || has '"denied_tools":{"'; then
  can_ask=
elif has '"rules":false'; then
  has '"paired":false' && exit 0
  has '"level":"off"' && has '"sessions":{}' && exit 0
fi
cause="Pulse's Python is gone, so this call cannot be checked. Reinstall Pulse (scripts/up in a checkout),"
cause="$cause or delete $state/on to switch Pulse off."
# In bypass mode, `ask` may count as a yes.
case $payload in *bypassPermissions*) can_ask= ;; *'"permission_mode"'*) ;; *) can_ask= ;; esac
[ "$can_ask$event" = 1PreToolUse ] && decision=ask || decision=deny
printf '{"hookSpecificOutput":{"hookEventName":"%s","permissionDecision":"%s","permissionDecisionReason":"%s"}}' \
  "$event" "$decision" "$(printf %s "$cause" | command -p sed 's/["\\]/\\&/g')"
exit 0
