"""One printable page of evidence on a sample or a shipment."""

from timbercube.errors import InputError
from timbercube.locations import Location
from timbercube.runs.evidence_page import Subject, evidence_page
from timbercube.runs.result import Run
from timbercube.storage import check_output_file, write_bytes


def report(run: Location, id: str, out: Location | None = None, *, cube: Location | None = None) -> str:
    """The evidence on a shipment or a sample, as one HTML page that needs no other file.

    It is made from the stored run and its cube. The input files are not read again, so they may have changed or gone.

    Parameters
    ----------
    run : A run of `screen`, or its path or URL.
    id : One of its shipments or, failing that, a sample.
    out : Where to write the page too.
    cube : Where the run's cube is now, if it has moved.

    Returns
    -------
    The page's HTML.

    Examples
    --------
    >>> html = timbercube.report("demo/run", "SIM-00001", "evidence.html")
    """
    if out is not None:
        check_output_file(out, "an evidence page", [".html", ".htm"], b"<title>Origin evidence")
    opened = Run(run, cube)
    if opened.job != "screen":
        raise InputError(f"{opened.url} is a {opened.job} run, which has no verdicts. Give a screen run.")
    html = evidence_page(opened, Subject.called(opened, id))
    if out is not None:
        write_bytes(out, html.encode())
    return html
