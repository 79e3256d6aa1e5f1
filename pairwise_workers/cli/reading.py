"""The flags that say how files are read. Each is named as its `ReadOptions` field, and is None unless given."""

from typing import Annotated, Any

import typer


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading files")


Format = Annotated[
    str | None,
    _flag(
        "--format",
        "NAME",
        "Such as csv, otel, inspect or langsmith; two with a comma for A and B. Detected if not given.",
    ),
]
IdField = Annotated[str | None, _flag("--id-field", "PATH", "The column or span attribute with the task id.")]
InputField = Annotated[str | None, _flag("--input-field", "PATH", "The column or span attribute with the question.")]
OutputField = Annotated[str | None, _flag("--output-field", "PATH", "The column or span attribute with the answer.")]
ReferenceField = Annotated[str | None, _flag("--reference-field", "PATH", "The column with the reference answer.")]
ReferenceFile = Annotated[
    str | None, _flag("--reference-file", "FILE", "Reference answers to the suite's tasks, matched by id.")
]
ContextField = Annotated[
    list[str] | None, _flag("--context-field", "PATH", "Show the judge this column too. Repeatable.")
]
KeepThinking = Annotated[
    bool | None, _flag("--keep-thinking", None, "Compare <think> text as part of the answer. Normally it is left out.")
]
IgnoreImages = Annotated[
    bool | None, _flag("--ignore-images", None, "Send no image to a judge or a variant, which then get only the text.")
]
AField = Annotated[str | None, _flag("--a-field", "PATH", "The column with A's answer, if it is not B's.")]
BField = Annotated[str | None, _flag("--b-field", "PATH", "The column with B's answer, if it is not A's.")]
VariantField = Annotated[str | None, _flag("--variant-field", "PATH", "The column that names a record's variant.")]
AValue = Annotated[str | None, _flag("--a-value", "NAME", "Which of a file's variants is A: its name, or '#1'.")]
BValue = Annotated[str | None, _flag("--b-value", "NAME", "Which of a file's variants is B: its name, or '#2'.")]
SuiteIdField = Annotated[str | None, _flag("--suite-id-field", "PATH", "The suite's column with the task id.")]
SuiteInputField = Annotated[str | None, _flag("--suite-input-field", "PATH", "The suite's column with the question.")]
PairBy = Annotated[
    str | None, _flag("--pair-by", "id|input|position", "What makes a pair. Normally the id, or else identical input.")
]
Encoding = Annotated[str | None, _flag("--encoding", "NAME", "The encoding of text that is not Unicode.")]
Sheet = Annotated[str | None, _flag("--sheet", "NAME", "The sheet to read from a workbook.")]
Epoch = Annotated[str | None, _flag("--epoch", "N|all", "The epoch to read from an Inspect log. Normally the first.")]
SkipBadRecords = Annotated[
    bool | None, _flag("--skip-bad-records", None, "Leave out broken records and list them, instead of stopping.")
]
