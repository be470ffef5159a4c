"""Print docs/options.md from the declarations: `python scripts/options_page.py > docs/options.md`."""

from rainforest.options import DECLARATIONS, Options

SECTIONS = {
    True: "## Options that decide the model",
    False: "## Options that decide only the cost\n\nThese change no byte of the saved model.",
}

print("""\
# Options

These are the keywords of `rainforest.train`. On the command line, `max_depth` is `--max-depth`, a list is a repeated
flag, and `progress=False` is `--quiet`. Where scikit-learn has the name, the meaning is scikit-learn's.

<!-- Made by scripts/options_page.py from rainforest/options.py. -->""")
for decides_model, heading in SECTIONS.items():
    print(f"\n{heading}\n\n| Option | Default | Values | Meaning |\n|---|---|---|---|")
    for name, declared in DECLARATIONS.items():
        if declared.decides_model == decides_model:
            print(f"| `{name}` | `{getattr(Options, name)}` | {declared.describe()} | {declared.help} |")
