"""Loading `sunward.toml`, and reporting its errors."""

import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from sunward.config.checks import all_conflicts
from sunward.config.reading import read
from sunward.config.schema import Config

MAX_BYTES = 1024 * 1024
MAX_PROBLEMS = 100


class ConfigError(Exception):
    """The config cannot be used. The message lists every problem found, each with its fix."""

    def __init__(self, path: Path, problems: list[str]) -> None:
        super().__init__(f"{path}:" + "".join(f"\n  - {problem}" for problem in problems))


def load(path: str | os.PathLike[str] = "sunward.toml") -> Config:
    """Read and validate a config file, or raise `ConfigError`."""
    path = Path(path)
    config, problems = read(_parse(path))
    problems = list(dict.fromkeys([*problems, *all_conflicts(config)]))
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [f"and {len(problems) - MAX_PROBLEMS:,} more"]
    if problems:
        raise ConfigError(path, problems)
    return config


def _parse(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size <= MAX_BYTES:
            text = path.read_text(encoding="utf-8-sig")
            return tomllib.loads(text)
        problem = "the file is over 1 MB: is it the right one?"
    except FileNotFoundError:
        problem = (
            f"No such file in {path.absolute().parent}: name the config with --config FILE "
            "(for cdk, -c config=FILE), or write one with `sunward init`"
        )
    except IsADirectoryError:
        problem = f"it is a folder: name the file, such as {path / 'sunward.toml'}"
    except OSError as error:
        problem = f"the file cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "the file is not UTF-8 text: save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        problem = f"the file is not valid TOML: {error}{_pasted_character(text, error)}"
    except ValueError as error:  # a number of thousands of digits
        problem = f"the file is not valid TOML: {error}"
    except RecursionError:
        problem = "a value is nested far too deeply: flatten it"
    raise ConfigError(path, [problem])


def _pasted_character(text: str, error: tomllib.TOMLDecodeError) -> str:
    """A no-break space or a curly quote looks right in an editor, so name it."""
    place = re.search(r"at line (\d+), column (\d+)\)$", str(error))
    if not place:
        return ""
    line, column = (int(number) - 1 for number in place.groups())
    found = text.split("\n")[line][column : column + 1]
    if found.isascii():
        return ""
    name = unicodedata.name(found, "character").lower()
    return f". It has U+{ord(found):04X} ({name}) there: retype it in plain ASCII"
