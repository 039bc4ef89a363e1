import csv
import datetime
import io
import json

import openpyxl
import pytest
from builders import DECISION, problems
from hypothesis import given
from hypothesis import strategies as st

import driftgate

CONTRACT = {"decision": DECISION, "backend": {"provider": "mock"}}
TEXT = {"evaluators": ["equals"]}
CLEAN = [("1", "Größe, bitte; €5", "a"), ("2", 'She said "no"', "b")]
CSV = 'id,input,expected\n1,"Größe, bitte; €5",a\n2,"She said ""no""",b\n'
JSONL = "".join(
    json.dumps(dict(zip(("id", "input", "expected"), row, strict=True)), ensure_ascii=False) + "\n" for row in CLEAN
)


def read(path, contract=CONTRACT):
    return [(case.case_id, case.input, case.expected) for case in driftgate.test(contract, dataset=path).results]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAVED = {
    "bom-crlf.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr.CSV": CSV.replace("\n", "\r").encode(),
    "windows.csv": CSV.encode("cp1252"),
    "unicode.tsv": 'id\tinput\texpected\r\n1\tGröße, bitte; €5\ta\r\n2\tShe said "no"\tb\r\n'.encode("utf-16"),
    "semicolons.csv": (
        'sep=;\nID; Input ;Expected Output;\n1;"Größe, bitte; €5"; A;\n;;;\n2;She said "no";B;\n'
    ).encode(),
    "titled.csv": ("Test cases, March\nInput,export.csv\n\n" + CSV.replace("\n2", "\n  \n2")).encode(),
    "pandas.csv": ',id,input,expected\n0,1,"Größe, bitte; €5",a\n1,2,"She said ""no""",b\n'.encode(),
    "bom.jsonl": JSONL.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": JSONL.encode("utf-16"),
    "numbers.jsonl": JSONL.replace('"1"', "1").replace('"2"', "2.0").replace('"input"', '"Input"').encode(),
    "list.json": f"[{JSONL.strip().replace(chr(10), ',')}]".encode(),
    "list.yaml": f"cases:\n- {JSONL.strip().replace(chr(10), chr(10) + '- ')}".encode(),
    "book.xlsx": workbook(
        Notes=[["hello"]],
        Cases=[["Title"], [], [None, "ID", "Input", "Expected"], *([None, int(i), t, e] for i, t, e in CLEAN)],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(write, name):
    assert read(write(name, SAVED[name])) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.csv", "id,input,expected\n1,Hello, world,a\n", "c.csv:2: a value has no column name"),
        ("c.csv", 'id,input,expected\n1,"open,a\n2,x,b\n', "c.csv:2: a quote is left open"),
        ("c.csv", "input,expected\nx,a\nTotal: 1\n", "c.csv:3: the row 'Total: 1' has 1 cell"),
        ("c.csv", "question,answer\nx,a\n", "no header row with an 'input' column"),
        ("c.csv", "input,expected,expected\nx,a,b\n", "two columns have this name"),
        ("c.csv", "input,expected,Expected\nx,a,b\n", "given twice"),
        ("c.csv", "input,expcted\nx,a\n", "did you mean 'expected'"),
        ("c.csv", "input,expected answer\nx,a\n", "did you mean 'expected'"),
        ("c.csv", 'input,expected\n"two\nlines",a\n,b\n', "c.csv:4: input: missing"),
        ("c.csv", 'input,weight\nx,"1,5"\n', "such as 1.5"),
        ("c.csv", "input,expected\n", "no cases"),
        ("c.csv", "input,expected\n注文はどこですか,a\n".encode("cp932"), "save the file as UTF-8"),
        ("c.jsonl", '{"input": "x", "expected": "a", "expected": "b"}', "'expected' is given twice"),
        ("c.jsonl", '{"input": "x", "expected": NaN}', "NaN is not a JSON value"),
        ("c.jsonl", '[\n{"input": "x"}\n]', "rename the file to .json"),
        ("c.jsonl", "", "no cases"),
        ("c.txt", "x", "unknown kind of file"),
        ("c.xlsx", "input\nx", "not a readable .xlsx"),
        ("c.xlsx", workbook(A=[["input"], ["x"]], B=[["input"], ["y"]]), "as in 'c.xlsx#A'"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "bytes",
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(write, name, content, cause):
    write(name, content)
    assert cause in problems(CONTRACT, dataset=name)[0]


def test_one_sheet_of_a_workbook_with_cells_of_every_type(write):
    cells = [42, 0.1 + 0.2, True, datetime.datetime(2027, 1, 2), "010"]
    write("c.xlsx", workbook(A=[["input"], ["x"]], B=[["input", "expected", "output"], *(["q", c, c] for c in cells)]))
    assert [case[2] for case in read("c.xlsx#B", TEXT)] == ["42", "0.3", "true", "2027-01-02", "010"]


def test_a_cell_merged_over_rows_counts_for_each(folder):
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(A=[[], [None, "input", "expected"], [None, "x", "a"], [None, "y"]]))
    )
    book.active.merge_cells("C3:C4")
    book.save("c.xlsx")
    assert [case[2] for case in read("c.xlsx")] == ["a", "a"]


def test_long_cells_quoted_newlines_and_line_separators(write):
    long = "x" * 200_000
    assert read(write("c.csv", f'input\r\n{long}\r\n"two\nlines"\r\n'.encode()))[0][1] == long
    assert read("c.csv")[1][1] == "two\nlines"
    assert read(write("c.jsonl", '{"input": "a\u2028b\x85c"}\n'.encode()))[0][1] == "a\u2028b\x85c"


def test_a_list_is_one_input(write):
    assert read(write("c.jsonl", [{"input": ["x", "y", "z"]}])) == [("case-1", ["x", "y", "z"], None)]


def test_columns_beyond_the_fields(write):
    write(
        "c.csv",
        """
        input.city,input.day,expected,output,tags,weight,critical,Locale,evaluators
        Oslo,Monday,rain,rain,"a, b",2,YES,nb,contains: ai
        """,
    )
    record = driftgate.test(TEXT, dataset="c.csv")
    (case,) = record.results
    assert (case.input, case.metadata) == ({"city": "Oslo", "day": "Monday"}, {"Locale": "nb"})
    assert (case.tags, case.weight, case.critical) == (("a", "b"), 2, True)
    assert [evaluation.name for evaluation in case.evaluations] == ["equals", "contains"]
    assert "c.csv: kept as metadata: Locale." in record.notices


@pytest.mark.parametrize(
    ("decision", "written", "label"),
    [
        ({"type": "noul"}, True, "yes"),
        ({"type": "noul", "labels": ["spam", "ham"]}, "FALSE", "ham"),
        ({"type": "noul", "labels": ["no", "yes"]}, True, "yes"),
        ({"type": "score", "levels": [1, 2]}, 2.0, "2"),
        ({"type": "choice", "options": ["a", "A"]}, "A", "A"),
    ],
)
def test_labels_in_other_spellings(decision, written, label):
    contract = CONTRACT | {"decision": {"name": "d"} | decision}
    assert read([{"input": "x", "expected": written}], contract)[0][2] == label


CELLS = (
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), min_size=1, max_size=30)
    .map(str.strip)
    .filter(bool)
)


@given(
    st.lists(CELLS, min_size=1, max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
)
def test_any_text_survives_a_table_and_jsonl(write, texts, separator, encoding):
    csv.writer(table := io.StringIO(), delimiter=separator).writerows(
        [["input", "expected"], *([t, "a"] for t in texts)]
    )
    lines = "".join(json.dumps({"input": text}, ensure_ascii=False) + "\n" for text in texts)
    for name, content in (("c.csv", table.getvalue()), ("c.jsonl", lines)):
        assert [case[1] for case in read(write(name, content.encode(encoding)))] == texts
