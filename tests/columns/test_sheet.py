import weakref

from matchmaking.classad import ClassAd, parse
from matchmaking.classad.columns import Sheet, Side, Table
from matchmaking.engine.garbage import gc_paused


def held(sheet, name):
    cells = sheet.cells(name)
    return [cells.stored[place] for place in cells.which]


def test_what_is_added_to_a_sheet_shows_only_in_the_wider_one():
    parent = ClassAd({"Size": 1})
    for first in (0, 1):
        plain = Sheet([ClassAd({"Size": 2}, parent), ClassAd({}, parent)])
        sheets = plain, plain.adding([{}, {"size": 3, "new": 4}])
        held(sheets[first], "size")
        assert [held(it, "size") for it in sheets] == [[2, 1], [2, 3]]
        assert [held(it, "new") for it in sheets] == [[None, None], [None, 4]]


@gc_paused()
def test_a_dropped_table_frees_its_sheet_at_once():
    sheet = Sheet([ClassAd({"Size": size}) for size in (1, 2)])
    table, left = Table(sheet, now=0), weakref.ref(sheet)
    job = ClassAd({"Need": parse("TARGET.Size + 0")})
    assert table.evaluate(parse("TARGET.Need > 1"), Side.ROW, table.probe(job)).value(1) is True
    del sheet, table
    assert left() is None
