"""Train once, then ask in SQL. Every answer is a Polars frame.

python examples/ask_sql.py
"""

from gramgap.flows import api

api.train_with_control(api.configure("tiny"), "tiny")  # reused if it is already there

print("Does the gap at r = 1 grow through training?")
print(
    api.sql(
        "select run, step, gap, n_train, n_val from gap_by_frequency where r = 1",
        runs=["tiny", "tiny-control"],
    )
)

print("Does the memory help on val? Below zero, it does.")
print(
    api.sql(
        "select step, val_delta, val_delta_low, val_delta_high from versus_control where run = 'tiny' "
        "and bin = 'all'"
    )
)

print("Rare against frequent, with bins of our own:")
print(api.sql("select step, bin, gap, gap_low, gap_high from gap_by_bin", runs=["tiny"], bins=[0, 1, 5]))

print("Which kinds of document are hardest? Text goes in as a parameter.")
hardest = """
    select source, count(*) as targets, avg(loss) as loss
    from losses
    join runs using (run)
    join documents using (corpus, split, doc)
    where run = $run and split = 'val' and step = steps
    group by source
    order by loss desc
    limit 5
"""
print(api.sql(hardest, {"run": "tiny"}))

print("How often did training hold each context of a line?")
corpus = api.sql("select corpus from runs where run = 'tiny'").item()
print(api.lookup(corpus, "        return self.name"))
