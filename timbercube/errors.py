"""Every error that Timbercube raises on purpose. Each message gives the place, the rule and the remedy."""


class TimbercubeError(Exception):
    """Base class. The command line prints the message and exits 2."""


class InputError(TimbercubeError):
    """A file, table or option cannot be used."""


class LimitError(InputError):
    """An input is past a stated limit of size or nesting."""


class NotFoundError(InputError):
    """A named file, sample or layer does not exist."""


class StoreError(TimbercubeError):
    """A disk or object store refused, failed or returned damaged data."""


class BusyError(StoreError):
    """Another running command is writing to the same folder."""


class ClusterError(TimbercubeError):
    """A Dask cluster was lost, or its workers cannot do the work."""

    SHARING = "Workers need the client's files and bucket settings: use s3:// URLs, or a disk that all of them share."

    @classmethod
    def unseen(cls, url: str) -> "ClusterError":
        return cls(f"A worker cannot see {url}. {cls.SHARING}")
