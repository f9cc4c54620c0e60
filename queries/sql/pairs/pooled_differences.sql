-- `paired_differences` over seeds and documents. In `seeded_rows`, `run` stands for the comparison, and `other` for
-- the seed. Two rows come out for each of its rows: the `statistic` val is the difference, and gap the net gap.
create macro pooled_differences(seeded_rows, with_total) as table
with differences as (
    select summed.run.run, summed.run.other as seed, step, grp, split, unit, total, n
    from paired_units(seeded_rows, with_total) as summed
)

select run, step, compared.grp.level as grp, compared.grp.is_total, * exclude (run, step, grp)
from over_seeds(differences) as compared
