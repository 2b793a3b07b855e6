"""Train and score the models behind docs/accuracy.md. A finished model is kept, and a killed run resumes.

tables     each of the paper's sets, trained on its own training split
ablation   the five networks
"""

import json
from pathlib import Path

from common import ROOT, argument_parser, defnet, record

from defnet_deploy.model.folder import load_model

RECIPES = ROOT / "train"


def train_and_score(name, recipe, data, options):
    folder = options.runs / name
    if not (folder / "model.json").exists():
        budget = ("--minutes", options.minutes) if options.minutes else ()
        defnet("train", data, "-o", folder, "--recipe", recipe, "--resume", *budget)
    scores = folder / "scores.json"
    masks = () if data == options.drive else ("--masks", options.data / "fov-masks")
    arguments = ("--model", folder, "--json", scores, "--errors", folder / "errors")
    defnet("evaluate", data, *arguments, *masks)
    (result,) = json.loads(scores.read_text())["sets"].values()
    about = load_model(folder).description
    return {
        "recipe": recipe.relative_to(ROOT).as_posix(),
        "channels": about.architecture.channels,
        **{key: getattr(about.provenance, key) for key in ("steps", "minutes", "device", "validation_f1")},
        "threshold": about.threshold,
        "scores": result["model"]["pooled"],
        "second_observer": result["second_observer"] and result["second_observer"]["pooled"],
    }


def experiments(options):
    """Name, recipe and the set's folder."""
    sets = {"DRIVE": options.drive} | {name: options.data and options.data / name for name in ("CHASE_DB1", "STARE")}
    for name, folder in sets.items():
        recipes = {
            "tables": [RECIPES / ("paper.toml" if options.paper else f"{name.lower()}.toml")],
            "ablation": sorted((RECIPES / "ablation").glob("*.toml")),
        }[options.experiment]
        for recipe in recipes if folder else ():
            yield f"{name}/{recipe.stem}", recipe, folder


def main():
    parser = argument_parser(__doc__, needs_data=False)
    parser.add_argument("experiment", choices=("tables", "ablation"))
    parser.add_argument("--drive", type=Path, help="DRIVE's folder; without it, DRIVE is left out")
    parser.add_argument("--only", nargs="+", help="only the runs whose name starts with one of these")
    parser.add_argument("--paper", action="store_true", help="tables at the paper's width, which needs a GPU")
    parser.add_argument("--minutes", type=float, help="per model, instead of its recipe's steps")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs", help="where the models go")
    options = parser.parse_args()
    if not (runs := list(experiments(options))):
        parser.error("give --drive, or --data for the other sets")
    for name, *experiment in runs:
        if not options.only or name.startswith(tuple(options.only)):
            record(options.experiment, {name: train_and_score(f"{options.experiment}/{name}", *experiment, options)})


if __name__ == "__main__":
    main()
