"""Outbound HTTPS: which certificates are trusted, and what to say about one that is not."""

import functools
import ssl

import aiohttp

from observer.system import platform


@functools.cache
def context() -> ssl.SSLContext:
    """The first call reads the roots from disk."""
    return platform.current.tls_context()


def connector() -> aiohttp.TCPConnector:
    """For whatever may leave this machine. In the observer, aiohttp's default one lacks the roots."""
    return aiohttp.TCPConnector(ssl=context())


def certificate_fault(error: BaseException) -> str:
    """In words, or "" if the error is about something else."""
    if not isinstance(error, aiohttp.ClientConnectorCertificateError):
        return ""
    cause = getattr(error.certificate_error, "verify_message", None) or error.certificate_error
    return f"its certificate is not trusted ({cause})"
