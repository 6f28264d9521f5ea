"""Find the plots, countries and regions that each sample's claim names, by joins against a table of names.

Places are numbered: first the plots, then the regions that are named, then the plots of earlier runs, then the names
that nothing has. A name with several meanings claims them all, so that no reading of it is falsely rejected. Letter
case never matters.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.errors import LimitError
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.limits import check_plots
from timbercube.reports.phrases import TEXT, named, text
from timbercube.runs import sql
from timbercube.runs.large_tables import Input, LargeTable, numbered
from timbercube.runs.standings import OWN_PLOTS, UNREAD_FILES
from timbercube.screening.grounds import put_on_map, region_table, unknown_table
from timbercube.screening.watch import Watched

_MOST_UNREAD_NAMED = 20
_NO_SUCH_NAME = "No plot, plot file, country or region has this name. Correct the claim, or give its plot file."
_UNKNOWN_REASONS = (
    "Several plot files have a plot with this id. Claim it as FILE:ID.",
    "Several plot files have this name. Claim it with its folder.",
    "The only plot with this id belongs to another shipment. Claim it as FILE:ID if it is meant.",
    _NO_SUCH_NAME,
    f"{_NO_SUCH_NAME} The plots are only numbered from 1: give their ids as plot_id, or as the index of a GeoSeries.",
)

# SQL for the name of a sample's shipment. A sample with no shipment lends its id to its own.
SHIPMENT_NAME = "lower(if(shipment_id <> '', shipment_id, sample_id))"

# A TRACES statement holds the plots of those that it links to, and of those that they link to in turn. `holdings` has
# them in the link's place. A link to a statement that was not given stays, as a plot that cannot be tested.
_INHERIT = """
CREATE TABLE links AS
SELECT place, file, shipment, reference, linked FROM plots
WHERE linked <> '' AND linked IN (SELECT reference FROM plots);

CREATE TABLE inherited AS
WITH RECURSIVE reached AS (
    SELECT file, shipment, reference, linked FROM links
    UNION SELECT reached.file, reached.shipment, reached.reference, links.linked
    FROM reached JOIN links ON links.reference = reached.linked
)
SELECT reached.file, reached.shipment, reached.reference, place, unread
FROM reached JOIN plots ON plots.reference = reached.linked ANTI JOIN links USING (place)
WHERE reached.linked <> reached.reference;

CREATE VIEW holdings AS
SELECT file, shipment, reference, place, unread FROM plots ANTI JOIN links USING (place) UNION ALL FROM inherited;
"""

# A plot belongs to the shipment that it names, or else to the one that its file or folder is named after. Samples
# often repeat a claim, so each distinct claim is resolved once; it is numbered after the first sample that makes it.
_ASK = f"""
CREATE MACRO last_position() AS 2147483647;
CREATE MACRO pair(first, second) AS first || chr(31) || second;
CREATE MACRO trimmed(name) AS trim(name, ' ' || chr(9) || chr(10) || chr(13) || chr(160));

CREATE TABLE owned AS
SELECT DISTINCT owner, place, unread FROM (
    SELECT shipment AS owner, place, unread FROM holdings WHERE shipment <> ''
    UNION ALL SELECT reference, place, unread FROM holdings WHERE reference <> ''
    UNION ALL SELECT owner, place, unread FROM holdings JOIN owned_files USING (file) WHERE shipment = ''
) WHERE owner IN (FROM shipment_names);

CREATE VIEW samples_with_owner AS
SELECT row, group_key, supplier, ground_key, claim AS written, coalesce(owner, '') AS owner
FROM samples LEFT JOIN (SELECT DISTINCT owner FROM owned) ON owner = {SHIPMENT_NAME};

CREATE TABLE claims AS
SELECT min(row) AS claim, written, owner, ground_key, trimmed(replace(written, ';', '')) = '' AS names_nothing
FROM samples_with_owner GROUP BY written, owner, ground_key;

CREATE VIEW claimants AS
SELECT row, group_key, supplier, claim FROM samples_with_owner JOIN claims USING (written, owner, ground_key);
CREATE TABLE carried (claim INTEGER, position INTEGER, name TEXT, place INTEGER);

CREATE TABLE asked AS
SELECT claim, owner, position, written, lower(written) AS name FROM (
    SELECT claim, owner, unnest(range(len(names)))::INTEGER AS position, trimmed(unnest(names)) AS written
    FROM (SELECT claim, owner, string_split(written, ';') AS names FROM claims)
) WHERE written <> '';
"""

# Every name that a plot answers to, in each scope. A name with all its plots is a meaning.
_NAME = r"""
CREATE VIEW plot_names AS
SELECT id AS name, place, file, shipment FROM plots WHERE id <> ''
UNION ALL SELECT alias, place, file, shipment FROM plots WHERE alias NOT IN ('', id);

CREATE MACRO file_half(name) AS trimmed(split_part(name, ':', 1));
CREATE MACRO id_half(name) AS trimmed(name[strpos(name, ':') + 1:]);

CREATE TABLE scoped AS
SELECT 'own' AS scope, owner AS name, place FROM owned
UNION ALL SELECT 'unread', owner, place FROM owned WHERE unread
UNION ALL SELECT 'own id', pair(owner, name), place FROM owned JOIN plot_names USING (place)
UNION ALL SELECT DISTINCT 'file', file_names.name, place FROM holdings JOIN file_names USING (file)
    WHERE is_clear AND file_names.name IN (SELECT name FROM asked)
UNION ALL SELECT DISTINCT 'file', reference, place FROM holdings WHERE reference <> ''
UNION ALL SELECT 'file id', pair(file_names.name, plot_names.name), place FROM plot_names JOIN file_names USING (file)
    WHERE is_clear AND file_names.name IN (SELECT file_half(name) FROM asked WHERE contains(name, ':'));

CREATE TABLE sizes AS SELECT scope, name, count(*) AS size FROM scoped GROUP BY scope, name;

CREATE TABLE ids AS
SELECT name, count(*)::INTEGER AS size, min(place) AS first, min(file) <> max(file) AS in_several_files,
    bool_or(shipment <> '' OR file IN (SELECT file FROM owned_files WHERE by_stem)) AS has_owner
FROM plot_names GROUP BY name;
"""

# A shipment's own plot settles a name. A shipment with plots of its own is never tested on another's plot of that id.
_LOOK_UP = r"""
CREATE TABLE found AS
SELECT claim, position, owner, written, asked.name, own.size AS own_size, ids.first,
    if(own.size IS NULL AND NOT in_several_files AND NOT (owner <> '' AND has_owner), ids.size, NULL) AS id_size,
    if(own.size IS NULL, files.size, NULL) AS file_size,
    if(coalesce(own.size, id_size, file_size) IS NULL, file_ids.size, NULL) AS file_id_size,
    coalesce(own.size, id_size, file_size, file_id_size) IS NULL AS is_lost,
    CASE WHEN in_several_files THEN 0 WHEN asked.name IN (SELECT name FROM file_names) THEN 1
        WHEN ids.size > 0 THEN 2 WHEN (SELECT bool_and(id = (place + 1)::VARCHAR) FROM plots) THEN 4
        ELSE 3 END::TINYINT AS why_lost,
    is_lost OR (own.size IS NULL AND NOT regexp_matches(written, '\d')) AS may_be_region
FROM asked
LEFT JOIN ids USING (name)
LEFT JOIN (FROM sizes WHERE scope = 'own id') AS own ON own.name = pair(owner, asked.name)
LEFT JOIN (FROM sizes WHERE scope = 'file') AS files ON files.name = asked.name
LEFT JOIN (FROM sizes WHERE scope = 'file id') AS file_ids
    ON file_ids.name = if(contains(asked.name, ':'), pair(file_half(asked.name), id_half(asked.name)), NULL);
DROP TABLE ids;
"""

# A meaning of one place gives that `place`. One of several gives the `scope` and `key` that list them. A claim that
# names nothing has its shipment's own plots, and a file of the shipment's that could not be read joins every claim.
_MEANINGS = f"""
CREATE TABLE meanings AS
SELECT claim, position, name, 'id' AS scope, if(id_size > 1, name, NULL) AS key, id_size AS size,
    if(id_size = 1, first, NULL) AS place FROM found WHERE id_size > 0
UNION ALL SELECT claim, position, name, 'own id', pair(owner, name), own_size, NULL FROM found WHERE own_size > 0
UNION ALL SELECT claim, position, name, 'file', name, file_size, NULL FROM found WHERE file_size > 0
UNION ALL SELECT claim, position, name, 'file id', pair(file_half(name), id_half(name)), file_id_size, NULL
    FROM found WHERE file_id_size > 0
UNION ALL SELECT claim, position, name, 'region', NULL, 1, place FROM found JOIN regions USING (written)
    WHERE may_be_region
UNION ALL SELECT claim, position, NULL, 'unknown', NULL, 1, place FROM found JOIN unknown USING (written, why_lost)
    WHERE is_lost
UNION ALL SELECT claim, position, NULL, 'carried', NULL, 1, place FROM carried
UNION ALL SELECT claim, last_position(), if(names_nothing, '{OWN_PLOTS}', '{UNREAD_FILES}'), scope, name, size, NULL
    FROM claims JOIN sizes ON name = owner WHERE scope = if(names_nothing, 'own', 'unread');

CREATE TABLE sample_claims AS
SELECT row, group_key, claim, coalesce(checks, 0) AS checks FROM claimants
LEFT JOIN (SELECT claim, sum(size)::BIGINT AS checks FROM meanings GROUP BY claim) USING (claim);

CREATE VIEW claim_places AS
SELECT claim, position, name, place FROM meanings WHERE place IS NOT NULL
UNION ALL SELECT claim, position, meanings.name, listed.place FROM meanings
    JOIN (FROM scoped UNION ALL SELECT 'id', name, place FROM plot_names) AS listed
    ON meanings.scope = listed.scope AND key = listed.name;
DROP TABLE asked;
DROP TABLE found;
"""


@dataclass(frozen=True)
class ClaimNames:
    """What claims may name besides plots. `paths` gives each plot file's name with the folder that holds it."""

    atlas: Atlas
    gazetteer: Gazetteer
    watched: Watched
    paths: dict[str, str]


@dataclass(frozen=True)
class Resolved:
    """`other_places` are numbered after the plots. `notes` name the unread files."""

    other_places: LargeTable
    notes: list[str]


def names_in_claim(claim: str) -> set[str]:
    return {name.strip().lower() for name in claim.split(";")} - {""}


def resolve(
    db: sql.Database,
    plots: Input,
    names: ClaimNames,
    genera: list[int],
    max_checks: int,
    carry: Callable[[int], Iterable[pa.Table]] | None = None,
) -> Resolved:
    """Add `sample_claims(row, group_key, claim, checks)` and `claim_places(claim, position, name, place)`.

    `name` is that which gave the place, or null if this batch's files did not. The database must hold the `samples`
    of `load_samples`, with a `ground_key`. Regions are measured for `genera`. `carry` may settle names in `found` with
    places of earlier runs: it lists them in `carried`, numbered from its argument on, and gives them as plots.
    """
    plot_count = sum(map(len, plots.values()))
    check_plots("The input", plot_count)
    db.execute(f"CREATE VIEW shipment_names AS SELECT {SHIPMENT_NAME} AS shipment FROM samples")
    unread = _load_plots(db, plots, names.paths)
    db.execute(_INHERIT + _ASK + _NAME + _LOOK_UP)

    def other_places() -> Iterator[pa.Table]:
        regions = _find_regions(db, names.gazetteer, plot_count)
        first = plot_count + len(regions)
        yield regions
        for table in carry(first) if carry else ():
            first += len(table)
            yield table
        yield from _number_unknown(db, first, unread)

    others = LargeTable(put_on_map(names.atlas, each, names.watched, genera) for each in other_places() if len(each))
    db.execute(_MEANINGS)
    if (checks := sql.value(db, "SELECT coalesce(sum(checks), 0)::BIGINT FROM sample_claims")) > max_checks:
        raise LimitError(f"The claims make {checks:,} plot checks; the limit is {max_checks:,}. Split the batch.")
    notes = [f"A plot file was not read. {reason}" for reason in unread["reason"][:_MOST_UNREAD_NAMED].to_pylist()]
    return Resolved(others, notes)


def path_with_folder(name: str, url: str) -> str:
    """A claim may give a plot file's name with the folder that the user named."""
    return "/".join(url.split("/")[-name.count("/") - 2 :])


def _load_plots(db: sql.Database, plots: Input, paths: dict[str, str]) -> pa.Table:
    """Create `plots` and the tables of their files' names. Returns the files that could not be read."""
    wanted = ["file", "plot_id", "alias", "shipment_id", "reference", "linked", "kind", "reason"]
    wanted += ["lon", "lat", "area_ha"]
    lowered = "lower(plot_id) AS id, lower(alias) AS alias, lower(shipment_id) AS shipment"
    lowered += ", lower(reference) AS reference, lower(linked) AS linked"
    unread = "kind = 'file' AS unread, if(unread, reason, NULL) AS reason"
    select = f"place, file, plot_id, lon, lat, area_ha, {lowered}, {unread}"
    sql.load(db, "plots", numbered(plots, "place", wanted), select)

    owners, names = [], []
    for file in sql.fetch(db, "SELECT DISTINCT file FROM plots")[0].to_pylist():
        stem, base = posixpath.splitext(file)[0], posixpath.basename(file)
        owners += [(file, posixpath.basename(stem), "stem"), (file, posixpath.basename(posixpath.dirname(file)), "")]
        spellings = {each for path in (file, base, paths.get(file, "")) for each in (path, posixpath.splitext(path)[0])}
        names += [(file, spelling, stem) for spelling in spellings]
    sql.load(db, "file_owners", [_text_table(owners, ["file", "owner", "source"])])
    sql.load(db, "spellings", [_text_table(names, ["file", "name", "stem"])])
    # Two formats of one statement may share a name. Files in two folders may not.
    db.execute("""
        CREATE TABLE owned_files AS SELECT file, lower(owner) AS owner, source = 'stem' AS by_stem FROM file_owners
        WHERE owner <> '' AND lower(owner) IN (FROM shipment_names);
        CREATE TABLE file_names AS SELECT DISTINCT file, lower(name) AS name,
            min(stem) OVER same_name = max(stem) OVER same_name AS is_clear
        FROM spellings WHERE name <> '' WINDOW same_name AS (PARTITION BY lower(name))
    """)
    return sql.fetch(db, "SELECT file, reason FROM plots WHERE unread ORDER BY place")


def _text_table(rows: list[tuple[str, str, str]], names: list[str]) -> pa.Table:
    return pa.table({name: pa.array([row[index] for row in rows], TEXT) for index, name in enumerate(names)})


def _find_regions(db: sql.Database, gazetteer: Gazetteer, first_place: int) -> pa.Table:
    """Create `regions(written, place)`, and return those places."""
    meanings: dict[str, tuple[int, ...]] = {}
    for batch in sql.pieces(db, "SELECT DISTINCT written FROM found WHERE may_be_region"):
        meanings |= {name: entries for name in batch[0].to_pylist() if (entries := tuple(gazetteer.find(name)))}
    places = {entries: first_place + index for index, entries in enumerate(sorted(set(meanings.values())))}
    numbers = np.array([places[entries] for entries in meanings.values()], np.int32)
    sql.load(db, "regions", [pa.table({"written": text(list(meanings)), "place": numbers})])
    return region_table(gazetteer, list(places))


def _number_unknown(db: sql.Database, first_place: int, unread: pa.Table) -> Iterable[pa.Table]:
    """Create `unknown(written, why_lost, place)`, and give those places."""
    db.execute(f"""
        CREATE TABLE unknown AS
        SELECT written, why_lost, (row_number() OVER (ORDER BY written, why_lost) - 1 + {first_place})::INTEGER AS place
        FROM (SELECT DISTINCT written, why_lost FROM found ANTI JOIN regions USING (written) WHERE is_lost)
    """)
    reasons = list(_UNKNOWN_REASONS)
    if len(unread):
        reasons[reasons.index(_NO_SUCH_NAME)] += f" It may be in a file that was not read. {unread['reason'][0]}"
    for batch in sql.pieces(db, "SELECT written, why_lost FROM unknown ORDER BY place"):
        yield unknown_table(text(batch["written"]), named(reasons, batch["why_lost"].to_numpy()))
