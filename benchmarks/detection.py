"""Measure what xgrad catches: ``python benchmarks/detection.py [PART...] [--seed N | --run DIR]``.

PART is faults, smallest or stock; the default is all. The last runs the whole catalogue, unless
``--run`` names a run of it.

A fault is caught by a ``mismatch``. A false alarm is a correct op with a failure, or with no
pass. With no reference, ``inconclusive`` counts as a pass, and a wrong forward with a matching
backward cannot be seen.
"""

import argparse
import functools
import warnings

from corpus import custom_ops, held_out

import xgrad

CORPORA = {"custom_ops": custom_ops.CASES, "held_out": held_out.CASES}
FAILING = {"mismatch", "error", "crash", "timeout"}
PASSING = {"agree", "subgradient"}


def is_right(verdicts, faulty, with_reference=True):
    if faulty:
        return "mismatch" in verdicts
    passing = PASSING if with_reference else PASSING | {"inconclusive"}
    return bool(verdicts & passing) and not verdicts & FAILING


def table(titles, rows):
    for cells in (titles, ["---"] * len(titles), *rows):
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def xgrad_is_right(case, with_reference):
    fn, inputs, reference = case["make"]()
    run = xgrad.check(fn, *inputs, reference=reference if with_reference else None)
    return is_right(set(run.results["verdict"]), case["faulty"], with_reference)


def faults(_):
    from peers import PEERS

    checkers = {
        "`xgrad.check` with a reference": functools.partial(xgrad_is_right, with_reference=True),
        "`xgrad.check` with none": functools.partial(xgrad_is_right, with_reference=False),
        **{k: lambda case, passes=v: passes(case) != case["faulty"] for k, v in PEERS.items()},
    }
    rows = []
    for name, is_right_on in checkers.items():
        rows.append([name])
        for cases in CORPORA.values():
            wrong = [case for case in cases if not is_right_on(case)]
            total, missed = (sum(case["faulty"] for case in some) for some in (cases, wrong))
            rows[-1] += [
                f"{total - missed} of {total}",
                f"{len(wrong) - missed} of {len(cases) - total}",
            ]
            for case in wrong if name.startswith("`xgrad") else ():
                print(f"{name} is wrong on {case['id']}: {case['why']}")
    table(
        ["Checker", *(f"{k}: {what}" for k in CORPORA for what in ("caught", "false alarms"))], rows
    )


def smallest(_):
    import sensitivity

    table(["Error in", "Checker", *sensitivity.DTYPES], sensitivity.rows())


def stock(options):
    """A new failure of a stock kernel is a false alarm, unless it proves to be a new defect."""
    run = xgrad.load(options.run) if options.run else xgrad.compare("all", seed=options.seed)
    rows = run.results[run.results["verdict"] != "unsupported"]
    new = rows[rows["verdict"].isin(FAILING) & ~rows["known"]]
    print(f"{rows['op'].nunique()} ops, seed {rows['seed'].iloc[0]}: {len(rows):,} tensors judged")
    print(f"known: {rows['known'].sum():,}; by verdict: {rows['verdict'].value_counts().to_dict()}")
    print(f"new failures: {len(new)}, or {1e5 * len(new) / len(rows):.1f} in 100,000")
    for row in new.drop_duplicates(["op", "backend"]).itertuples():
        print(f"  {row.op} on {row.backend}, case {row.case}, {row.dtype}: {row.message}")


PARTS = {part.__name__: part for part in (faults, smallest, stock)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--seed", type=int, default=7001)
    parser.add_argument("--run", metavar="DIR")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    warnings.simplefilter("ignore")  # gradcheck's, about dtypes.
    for name in options.parts or PARTS:
        PARTS[name](options)
