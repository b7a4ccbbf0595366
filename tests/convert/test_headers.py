"""The header tells the source from the target, or a note says which columns were taken."""

import pytest
from converted import convert, csv

COLUMNS = [[3, 1, 2], [4, 6, 4], [7, 7, 5], [0, 8, 8]]


@pytest.mark.parametrize(
    ("header", "source", "target", "is_noted"),
    [
        ("txn_id,from_account,to_account,amount", 1, 2, False),
        ("txn_id,date,ToAccount,FromAccount", 3, 2, False),
        ("txn_id,payer_id,payee_id", 1, 2, False),
        ("to_account,from_account", 1, 0, False),
        ("dst_ip,dst_port,src_ip,src_port", 2, 0, False),
        ("employee,boss,from_office,to_office", 0, 1, True),
        ("total,fromage,amount", 0, 1, True),
    ],
)
def test_ends(tc, header, source, target, is_noted):
    names = header.split(",")
    graph = convert(tc, tc.write("g.csv", csv(header, *COLUMNS[: len(names)])))
    others = {name: COLUMNS[at] for at, name in enumerate(names) if at not in (source, target)}
    graph.check(COLUMNS[source], COLUMNS[target], **others)
    note = f'edges were taken to run from "{names[source]}" to "{names[target]}"'
    assert any(note in it for it in graph.notes) if is_noted else graph.notes == []


def test_prefixes_reveal_a_header_above_text_ids(tc):
    convert(tc, tc.write("g.csv", "to_user,from_user\nann,bob\n")).check(["bob"], ["ann"])
