"""Trains a model, compares it with baselines, and plots the result, all from Python.

    SCALE=demo DATA=synthetic python notebook.py

Each `# %%` starts a cell in editors that know the mark. The defaults take a few minutes.
"""

# %% Data. Any list of dicts will do, so this is the place to filter or rewrite rows.
import os

import matplotlib.pyplot as plt

import sumlab

scale, spec = os.environ.get("SCALE", "demo"), os.environ.get("DATA", "synthetic")
sizes = {"train": 5000, "validation": 200, "test": 200}
data = {
    split: [
        {"id": row.id, "document": row.text, "summary": row.reference}
        for row in sumlab.examples(spec, split, limit=size // 10 if scale == "test" else size)
    ]
    for split, size in sizes.items()
}

# %% Train. Running this again finds the finished model in the workdir.
model = sumlab.train("pointer", data, scale=scale, workdir="runs", preview=0)
texts = [row["document"] for row in data["test"]]
print(model.summarize(texts[:1])[0])

# %% Compare. Every system is tested against the baseline, on the same examples.
systems = {"pointer": model, "lead-3": sumlab.load("lead3"), "TextRank": sumlab.load("textrank")}
summaries = {name: system.summarize(texts) for name, system in systems.items()}
references = [row["summary"] for row in data["test"]]
comparison = sumlab.compare(summaries, references, baseline="lead-3", metrics=["rouge1"])
print(comparison)

# %% Plot each difference from the baseline, with its 95% interval.
figure, axes = plt.subplots(figsize=(5, 2), layout="constrained")
for row in comparison.rows:
    axes.plot([row["low"], row["high"]], [row["system"]] * 2, color="gray")
    axes.plot(row["difference"], row["system"], "o", color="black")
axes.axvline(0, linewidth=0.5, color="gray")
axes.set(xlabel=f"ROUGE-1 less that of lead-3 ({spec}, {scale} scale)", ymargin=0.5)
figure.savefig("comparison.pdf")

# %% A study gives a table, in which the trained model can stand as one more row.
results = sumlab.run(
    "gap_sentences",
    scale=scale,
    data=data,
    grid={"gaps.strategy": ["lead", "ind_orig"]},
    models={"pointer": model},
    name="notebook",
)
print(results)
print(max(results.rows, key=lambda row: row["rouge1"])["system"], "scores highest.")
