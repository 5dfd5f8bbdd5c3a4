"""What the tests of `sumfs dupes` share: its answers, and the right ones from the content."""

import collections
import json

from harness import BLOCK


def dupes(volume, *args, **options):
    """The lines of JSON, the summary, and standard error."""
    done = volume.run("dupes", *args, "--json", "--backend", volume.config.backend, **options)
    *lines, last = map(json.loads, done.stdout.splitlines())
    return lines, last["summary"], done.stderr


def groups_of(lines, top=None):
    return [[file["path"].removeprefix(f"{top}/") for file in line["files"]]
            for line in lines if "files" in line]


def equal_files(contents):
    """In the order that is promised: the most wasted space first, and then by name."""
    names = collections.defaultdict(list)
    for name, data in sorted(contents.items()):
        names[data].append(name)
    return sorted((group for data, group in names.items() if data and len(group) > 1),
                  key=lambda group: (-len(contents[group[0]]) * (len(group) - 1), group))


def equal_blocks(contents, size=BLOCK):
    """The bytes that could be freed, and for each file those that are somewhere else too."""
    owners = collections.defaultdict(list)
    for name, data in contents.items():
        for at in range(0, len(data), size):
            owners[data[at:at + size]].append(name)
    shared, total = collections.Counter(), 0
    for block, names in owners.items():
        if len(names) > 1 and any(block):
            total += len(block) * (len(names) - 1)
            for name in names:
                shared[name] += len(block)
    return total, dict(shared)
