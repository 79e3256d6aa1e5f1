"""What the user chose: flags first, then PAIRWISE_* variables, then the run file."""

import difflib
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationError, field_validator

from ..comparators.criterion import criterion_file, refuse_file_name
from ..model.errors import InputError
from ..model.frozen import Frozen
from ..model.options import RunOptions, explain
from ..model.question import Rule, read_rules
from ..model.settings import Settings
from ..sources import ReadOptions
from ..sources.text import read_text
from .variant_table import PATH_KEYS, VariantTable

if TYPE_CHECKING:
    from ..sources import FileSource, FileSuite

_PATHS = ("a", "b", "suite", "labels", "store_dir", "judge_prompt", "reference_file", "prompt")
# Settings that are taken for a slip below [criterion]. The list is closed: any other name is a criterion that works.
_NO_CRITERIA = re.compile(
    r"[ab]|suite|(variant|name)_[ab]|comparator|criterion|labels?|judge_(model|url|provider|trace|settings)|store_dir"
    r"|run_id|(worker_)?concurrency|detach|dry_run|json|gate(_margin|_key)?|flower|timeout|max_(attempts|tokens|cost)"
    r"|[rt]pm|prices|cache(_mb)?|stop_early|retry_failed|resume|redis_url|namespace|workers|include|allow_endpoints"
    r"|(keep|lease|grace)_seconds|log_format|health_file|[ab]_value|pair_by|encoding|sheet|epoch"
    r"|(id|input|output|reference|a|b|variant|suite_id|suite_input)_field|skip_bad_records"
)
_KEYED = re.compile(r"([\w.-]+)=(.+)", re.S)
_PRICE = re.compile(r"(.+)=\s*([^,\s]+)\s*,\s*(\S+)")


class RefTable(Frozen):
    ref: str
    kwargs: dict[str, Any] = {}


class Command(Frozen):
    """The choices that are not `Settings`, `RunOptions` or `ReadOptions`."""

    a: str | None = None
    b: str | None = None
    suite: str | None = None
    variant_a: str | RefTable | None = None
    variant_b: str | RefTable | None = None
    variants: dict[str, VariantTable] = {}
    model: str | None = None
    model_url: str | None = None
    prompt: str | None = None
    repeat: int = Field(1, ge=1)
    best: bool = False
    name_a: str | None = None
    name_b: str | None = None
    comparator: list[str | RefTable] = []
    criterion: list[str] | dict[str, str] = []
    labels: str | None = None
    judge_model: str | None = None
    judge_url: str | None = None
    judge_provider: str = "openai"
    judge_key_env: str | None = None
    judge_trace: bool = False
    judge_prompt: str | None = None
    swap: bool = True
    judge_settings: dict[str, Any] = {}
    """Further arguments of the judge's model config."""
    store_dir: str | None = None
    run_id: str | None = None
    label: str | None = None
    concurrency: int | None = Field(None, ge=1)
    detach: bool = False
    dry_run: bool = False
    sample: int = Field(0, ge=0)
    as_json: bool = Field(False, alias="json")
    gate: dict[str, Rule] | None = None
    gate_margin: float | None = None
    gate_slices: bool | None = None
    gate_key: str | None = None
    allow_missing: bool | None = None
    flower: bool = False

    @field_validator("comparator", "criterion", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @property
    def folder(self) -> Path:
        return Path(self.store_dir or "runs")


_MODELS: tuple[Any, ...] = (Command, Settings, RunOptions, ReadOptions)
_KEYS = {model: [field.alias or name for name, field in model.model_fields.items()] for model in _MODELS}
_KNOWN = [key for keys in _KEYS.values() for key in keys]


@dataclass(frozen=True)
class Choices:
    command: Command
    settings: Settings
    options: RunOptions
    reading: ReadOptions
    given: frozenset[str] = frozenset()
    """The flags that were on the command line."""

    def open_files(self) -> "tuple[FileSource, FileSource, FileSuite | None]":
        from ..sources import load_suite, open_pair

        command = self.command
        if command.a is None:
            raise InputError("Name the files to compare: A and B, or one file that holds both.")
        tasks = None if command.suite is None else load_suite(Path(command.suite), self.reading)
        return *open_pair(command.a, command.b, self.reading, tasks), tasks


def choose(flags: dict[str, Any], **arguments: Any) -> Choices:
    given = flags | {name: value for name, value in arguments.items() if value is not None}
    if "a" in given:
        given.setdefault("b", None)  # An A on the command line is not to be compared with the run file's B.
    path = given.pop("config", None) or os.environ.get("PAIRWISE_CONFIG")
    variables = {key: value for key in _KNOWN if (value := os.environ.get(f"PAIRWISE_{key.upper()}"))}
    values = _with_one_margin(_run_file(Path(path)) if path else {}) | _with_one_margin(variables)
    values |= _with_one_margin(given)
    if values.get("gate") is not None:
        values["gate"] = read_rules(values["gate"], values.get("gate_key"))
    if prices := values.pop("price", None):
        values["prices"] = dict(values.get("prices", {})) | dict(map(_price, prices))
    command, settings, options, reading = ({k: values[k] for k in _KEYS[model] if k in values} for model in _MODELS)
    try:
        return Choices(
            Command(**command),
            Settings(**settings),
            RunOptions(**options),
            ReadOptions.checked(reading),
            frozenset(given),
        )
    except ValidationError as error:
        raise explain(error, f"The flags or {path}" if path else "The flags", _KNOWN) from None


def _with_one_margin(values: dict[str, Any]) -> dict[str, Any]:
    """`gate_margin` and `margin` are two names of one setting."""
    given = [values[name] for name in ("gate_margin", "margin") if name in values]
    return values | dict.fromkeys(("gate_margin", "margin"), given[0]) if given else values


def _run_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_text(path).replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    values = {}
    for written, value in document.items():
        key = re.sub(r"[- ]", "_", written.strip().lower())
        if key not in _KNOWN:
            nearest = difflib.get_close_matches(key, _KNOWN, n=1, cutoff=0.5)
            cure = (
                f"Did you mean {nearest[0]!r}?" if nearest else "The keys are the flags of `pairwise compare --help`."
            )
            raise InputError(f"{path}: unknown key {written!r}. {cure}")
        if key in values:
            raise InputError(f"{path} sets {key!r} twice.")
        values[key] = str(path.parent / Path(value).expanduser()) if key in _PATHS and isinstance(value, str) else value
    # TOML puts every key below a [table] into that table, which silently turns a setting into a criterion.
    if isinstance(criteria := values.get("criterion"), dict) and (
        strays := [key for key, text in criteria.items() if _is_stray(key, text)]
    ):
        raise InputError(
            f"{path}: {min(strays)!r} stands below [criterion], so it is read as one. Move it above the tables."
        )
    if isinstance(criteria, dict):
        values["criterion"] = {key: _in_folder(text, path.parent) for key, text in criteria.items()}
    elif isinstance(criteria, str | list):
        listed = [criteria] if isinstance(criteria, str) else criteria
        values["criterion"] = [_keyed_in_folder(item, path.parent) for item in listed]
    for key in ("variant_a", "variant_b"):
        if isinstance(text := values.get(key), str) and text not in values.get("variants", ()):
            values[key] = _variant_in_folder(text, path.parent)
    for table in tables.values() if isinstance(tables := values.get("variants"), dict) else ():
        for key in PATH_KEYS:
            if isinstance(table, dict) and isinstance(table.get(key), str):
                table[key] = str(path.parent / Path(table[key]).expanduser())
    return values


def _is_stray(key: str, text: object) -> bool:
    return bool(_NO_CRITERIA.fullmatch(key)) or (key in _KNOWN and not isinstance(text, str))


def _variant_in_folder(text: str, folder: Path) -> str:
    """A variant that is a path is relative to the run file, like any other."""
    path = folder / Path(text).expanduser()
    is_path = os.path.exists(path) or re.search(r"\.(txt|md|jsonl?|csv|tsv|xlsx|parquet)(#.*)?$", text)
    return str(path) if is_path and "://" not in text else text


def split_key(criterion: str) -> tuple[str, str]:
    """The two parts of "[KEY=]TEXT"."""
    keyed = _KEYED.fullmatch(criterion)
    return (keyed[1], keyed[2]) if keyed else ("", criterion)


def _keyed_in_folder(criterion: object, folder: Path) -> object:
    key, text = split_key(criterion) if isinstance(criterion, str) else ("", criterion)
    return f"{key}={_in_folder(text, folder)}" if key else _in_folder(text, folder)


def _in_folder(criterion: object, folder: Path) -> object:
    """A run file's "@FILE" is relative to the run file. What is no text is left for validation to refuse."""
    if not isinstance(criterion, str):
        return criterion
    if file := criterion_file(criterion, folder):
        return f"@{file.absolute()}"
    refuse_file_name(criterion, folder)
    return criterion


def _price(text: str) -> tuple[str, dict[str, str]]:
    found = _PRICE.fullmatch(text.strip())
    if found is None:
        raise InputError(
            f"--price {text!r}: write MODEL=INPUT,OUTPUT in dollars per million tokens, such as my-model=0.15,0.6."
        )
    return found[1], {"input": found[2], "output": found[3]}
