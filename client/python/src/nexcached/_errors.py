class CacheError(Exception):
    """The cache refused a request, or could not be asked. `status` is the HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(CacheError):
    """The cache is down, frozen or overloaded, or a proxy has answered in its place."""


def status_error(status: int, detail: str) -> CacheError:
    refused = 400 <= status < 500 and status not in (404, 408, 429)
    kind = CacheError if refused else UnavailableError
    return kind(f"{status}: {detail}", status)
