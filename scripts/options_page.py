"""Print docs/options.md from the declarations: `python scripts/options_page.py > docs/options.md`."""

from rainforest.options import DATA_OPTIONS, DECLARATIONS, Options

OTHERS = {name: declared for name, declared in DECLARATIONS.items() if name not in DATA_OPTIONS}
SECTIONS = {
    "## Options that decide the model": [name for name in OTHERS if OTHERS[name].decides_model],
    "## Options on reading data\n\nEvery call that reads [data](data.md) takes these.": DATA_OPTIONS,
    "## Options that decide only the cost\n\nThese change no byte of the saved model.": [
        name for name in OTHERS if not OTHERS[name].decides_model
    ],
}

print("""\
# Options

These are the keywords of `rainforest.train`. On the command line, `max_depth` is `--max-depth`, a list is a repeated
flag, `header=False` is `--no-header`, and `progress=False` is `--quiet`. Where scikit-learn has the name, the meaning
is scikit-learn's.

<!-- Made by scripts/options_page.py from rainforest/options.py. -->""")
for heading, names in SECTIONS.items():
    print(f"\n{heading}\n\n| Option | Default | Values | Meaning |\n|---|---|---|---|")
    for name in names:
        print(
            f"| `{name}` | `{getattr(Options, name)}` | {DECLARATIONS[name].describe()} | {DECLARATIONS[name].help} |"
        )
