"""Bring back the plots that a shipment claimed in earlier runs, where this batch's files do not give them again."""

from collections.abc import Iterator

import pyarrow as pa

from timbercube.runs import sql
from timbercube.runs.result import Run
from timbercube.runs.standings import OWN_PLOTS, UNREAD_FILES
from timbercube.screening.grounds import as_plots

# A plot that is saved again may shift by its rounding. One that moves or grows by more than this has a new outline.
SAME_PLACE_DEGREES, SAME_AREA_SHARE = 1e-4, 0.01

# Records that made the same claims share a `ground_key`, so that a claim of many plots is listed once.
_KEYS = """
CREATE TABLE earlier_claims AS
SELECT record_id, run_number, unnest(claim_numbers) AS claim_number FROM known SEMI JOIN touched USING (record_id);
CREATE TABLE ground_keys AS
SELECT record_id, dense_rank() OVER (ORDER BY claims)::INTEGER AS ground_key FROM (
    SELECT record_id, list_sort(list((run_number::BIGINT << 40) + claim_number)) AS claims
    FROM earlier_claims GROUP BY ALL
);
CREATE TABLE earlier_places (
    ground_key INT, run_number INT, name TEXT, ground BIGINT, kind TEXT, lon DOUBLE, lat DOUBLE, area_ha DOUBLE
);
"""
# A place answers to the name by which it was claimed, and to its own id.
_ADD_RUN = """
INSERT INTO earlier_places
SELECT DISTINCT ground_key, run_number, unnest([name, lower(plot_id)]), ground, kind, lon, lat, area_ha
FROM (SELECT DISTINCT ground_key, run_number, claim_number FROM earlier_claims JOIN ground_keys USING (record_id))
JOIN its_claims USING (claim_number) JOIN its_grounds USING (ground)
WHERE run_number = {number} AND name IS NOT NULL
"""
# A name means what it last meant. A file that could not be read counts until other plots come.
_KEEP_THE_LATEST = f"""
CREATE OR REPLACE TABLE earlier_places AS FROM earlier_places
QUALIFY run_number = if(name = '{UNREAD_FILES}',
    max(run_number) FILTER (kind <> 'region') OVER (PARTITION BY ground_key),
    max(run_number) OVER (PARTITION BY ground_key, name))
"""

# A claimed name keeps its earlier plots if this batch's files lack it. It also keeps them if several suppliers claim it
# in this batch, because suppliers number their plots alike and the new plot may be another's.
_CARRY = f"""
CREATE TABLE had AS
SELECT claim, position, name, found.written, is_lost OR (own_size IS NULL AND name IN (
    SELECT name FROM found JOIN (SELECT DISTINCT claim, supplier FROM claimants WHERE supplier <> '') USING (claim)
    GROUP BY name HAVING count(DISTINCT name_key(supplier)) > 1
)) AS is_carried
FROM found JOIN claims USING (claim) SEMI JOIN earlier_places USING (ground_key, name);

UPDATE found SET is_lost = false, id_size = NULL, file_size = NULL, file_id_size = NULL FROM had
WHERE is_carried AND (found.claim, found.position) = (had.claim, had.position);

CREATE TABLE carrying AS
SELECT claim, position, name, run_number, ground FROM (
    SELECT claim, position, name, written FROM had WHERE is_carried
    UNION ALL SELECT claim, last_position(), if(names_nothing, '{OWN_PLOTS}', '{UNREAD_FILES}'), ''
        FROM claims WHERE owner = ''
) AS asked JOIN claims USING (claim) JOIN earlier_places USING (ground_key, name)
WHERE kind <> 'region' OR asked.written NOT IN (SELECT written FROM regions);

CREATE TABLE carried_places AS
SELECT run_number, ground, (row_number() OVER (ORDER BY run_number, ground) - 1 + {{first_place}})::INTEGER AS place
FROM (SELECT DISTINCT run_number, ground FROM carrying);
INSERT INTO carried SELECT claim, position, name, place FROM carrying JOIN carried_places USING (run_number, ground);
"""

# A name has a new outline if its plots differ in number, area or centre. A broken plot has no area and no centre.
_TOTALS = """count(*) AS plots, sum(nullif(area_ha, 'nan')) AS area_ha, avg(nullif(lon, 'nan')) AS lon,
    avg(nullif(lat, 'nan')) AS lat"""
_NEW_OUTLINES = f"""
CREATE MACRO described(name, plots, area_ha, lon, lat) AS if(name = '', '', name || ': ')
    || if(plots > 1, plots || ' plots, ', '')
    || coalesce(format('{{:.4g}} ha at {{:.4f}}, {{:.4f}}', area_ha, lat, lon), 'no outline');
INSERT INTO changes BY NAME
SELECT DISTINCT group_key, 'plot' AS what, '' AS sample_id,
    described(shown, old.plots, old.area_ha, old.lon, old.lat) AS before,
    described(shown, new.plots, new.area_ha, new.lon, new.lat) AS after
FROM (
    SELECT claim, ground_key, name, if(count(*) = 1, min(plot_id), name) AS shown, {_TOTALS}
    FROM claim_places JOIN claims USING (claim) JOIN plots USING (place)
    WHERE ground_key > 0 AND name <> '{UNREAD_FILES}' GROUP BY claim, ground_key, name
) AS new JOIN (
    SELECT ground_key, name, {_TOTALS}
    FROM earlier_places WHERE kind <> 'region' GROUP BY ALL
) AS old USING (ground_key, name) JOIN sample_claims USING (claim)
WHERE old.plots <> new.plots OR (old.lon IS NULL) <> (new.lon IS NULL)
    OR abs(old.lon - new.lon) + abs(old.lat - new.lat) > {SAME_PLACE_DEGREES}
    OR abs(old.area_ha - new.area_ha) > {SAME_AREA_SHARE} * old.area_ha
"""


class EarlierGround:
    """Creating one lists what the `touched` records claimed before. `runs` are those that hold them, by number."""

    def __init__(self, db: sql.Database, runs: dict[int, Run]) -> None:
        self._db, self._runs = db, runs
        db.execute(_KEYS)
        for number, run in runs.items():
            run.stored.view(db, "claims", "its_claims")
            run.stored.view(db, "grounds", "its_grounds")
            db.execute(_ADD_RUN.format(number=number))
        db.execute(_KEEP_THE_LATEST)

    def carry(self, first_place: int) -> Iterator[pa.Table]:
        """Fill the table `carried` as `claims.resolve` asks, and give those places."""
        self._db.execute(_CARRY.format(first_place=first_place))
        query = "SELECT run_number, list(ground ORDER BY place) FROM carried_places GROUP BY ALL ORDER BY run_number"
        numbers, grounds = sql.fetch(self._db, query).columns
        for number, listed in zip(numbers.to_pylist(), grounds, strict=True):
            yield as_plots(self._runs[number].stored.rows("grounds", listed.values.to_numpy()))

    def note_new_outlines(self) -> None:
        """Add to `changes`, once the claims are resolved."""
        self._db.execute(_NEW_OUTLINES)
