"""Every message that `msgfmt -c` rejects is flagged."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import polib
import pytest

from qe_data import iter_rows
from qe_data.checks.checker import Checker

pytestmark = pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")

PRINTF = ["Copy %s to %s", "%d of %5.2f%% done", "Got %c and %x in %-8s"]
POSITIONAL = [*PRINTF, "%2$s has %1$d files"]
NUMBERED = ["Copy %1 to %2", "%1 is done"]
MESSAGES = {
    "c": [*POSITIONAL, "Read %lld of %zu bytes: %m", "%*d and %.*s", "%<PRIu64> blocks of %hhd", "%Lf %ls %p"],
    "objc": ["Open %@ in %d", "%2$@ by %1$@"],
    "python": [*PRINTF, "%(name)s has %(count)d%% of %(name)r", "%*d left"],
    "python-brace": ["{name} has {count:d} files", "{0} of {1} {{done}}", "{user.name} took {time:.2f}"],
    "java": ["Open {0} in {1}", "It''s {0,number,integer} on {1,date,short}", "{0,choice,0#none|1#one|1<{0} files}"],
    "java-printf": [*POSITIONAL, "%,d at %tY%n"],
    "csharp": ["Open {0} in {1,-5}", "{0:N2} {{done}} {1}"],
    "javascript": POSITIONAL,
    "php": POSITIONAL,
    "perl": [*POSITIONAL, "%ld of %lu"],
    "perl-brace": ["Open {file} in {name}"],
    "ruby": [*POSITIONAL, "%{name} has %<count>d"],
    "lua": ["Copy %s to %q", "%d of %5.2f%% done"],
    "awk": POSITIONAL,
    "tcl": POSITIONAL,
    "elisp": POSITIONAL,
    "boost": [*POSITIONAL, "Copy %1% to %2%"],
    "object-pascal": ["Copy %s to %s", "%1:s has %0:d files"],
    "gcc-internal": ["%qs is not %d", "%<%s%> of %qE"],
    "sh": ["Copy $source to ${target}"],
    "qt": NUMBERED,
    "qt-plural": ["%n files"],
    "kde": NUMBERED,
    "smalltalk": NUMBERED,
    "ycp": NUMBERED,
}
INSERTIONS = [*"%%{}$'\n*.0129dslu< (", "%s", "%d", "%2$s", "{0}", "{x}", "%%", "''", "%(x)s", "%3", "％"]
DIRECTIVE = re.compile(r"[%$]\S{1,6}|\{\S*\}")


def mutate(text, generator):
    directives = list(DIRECTIVE.finditer(text))
    start, end = generator.choice(directives).span() if directives else (0, len(text))
    offset, operation = generator.randrange(start, end + 1), generator.randrange(6)
    if operation == 0:
        return text[:start] + text[end:]
    if operation == 1:
        return text[start:end] + " " + text[:start] + text[end:]
    if operation == 2:
        return text[:offset] + text[offset + 1 :]
    if operation == 3:
        return generator.choice([f"\n{text}", f"{text}\n", text.strip()])
    return text[:offset] + generator.choice(INSERTIONS) + text[offset + (operation == 4) :]


def compare_with_msgfmt(path, messages):
    """Return the (flag, msgid, msgstr) `messages` that msgfmt rejects, and those that the checks flag."""
    lines = ['msgid ""', r'msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"', "", "", ""]
    for index, (flag, msgid, msgstr) in enumerate(messages):
        lines += [
            f"#, {flag}",
            f'msgctxt "{index}"',
            f'msgid "{polib.escape(msgid)}"',
            f'msgstr "{polib.escape(msgstr)}"',
            "",
        ]
    path.write_text("\n".join(lines), "utf-8")
    errors = subprocess.run(["msgfmt", "-c", "-o", path.with_suffix(".mo"), path], capture_output=True).stderr
    rejected = {(int(line) - 6) // 5 for line in re.findall(rb"(?m)^\S+\.po:(\d+): (?!warning)", errors)}
    rows = list(iter_rows(path))
    batch = {name: [row.get(name) for row in rows] for name in rows[0]}
    flags = Checker().select_kinds(["placeholder_mismatch"])(batch)["qe_flags"]
    return {messages[index] for index in rejected}, {
        message for message, row in zip(messages, flags, strict=True) if row
    }


def assert_rejected_mutations_are_flagged(path, originals, mutation_count):
    generator = random.Random(0)
    mutations = [
        (flag, msgid, mutated)
        for flag, msgid, msgstr in originals
        for _ in range(mutation_count)
        if (mutated := mutate(msgstr, generator)).strip()
    ]
    rejected, flagged = compare_with_msgfmt(path, originals + mutations)
    assert len(rejected) > len(mutations) / 3
    assert sorted(rejected - flagged) == []
    assert sorted((flagged - rejected) & set(originals)) == []


def test_rejected_mutations_are_flagged_in_every_format(tmp_path):
    originals = [(f"{name}-format", text, f"Ja {text} so") for name, texts in MESSAGES.items() for text in texts]
    assert_rejected_mutations_are_flagged(tmp_path / "de.po", originals, 30)


def test_rejected_mutations_of_installed_catalogs_are_flagged(tmp_path):
    paths = [
        Path(f"/usr/share/locale/{language}/LC_MESSAGES/{domain}.mo")
        for language in ("de", "ja", "tr")
        for domain in ("grep", "sed")
    ]
    entries = [entry for path in paths if path.is_file() for entry in polib.mofile(str(path))]
    originals = [("c-format", entry.msgid, entry.msgstr) for entry in entries if "%" in entry.msgid and entry.msgstr]
    if not originals:
        pytest.skip("no gettext catalogs are installed")
    assert_rejected_mutations_are_flagged(tmp_path / "de.po", originals, 8)
