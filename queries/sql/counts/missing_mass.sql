-- One row per run, probe step and bin of r: the chance that a context is followed by a token that never follows it
-- in train. Good-Turing predicts it from train alone, as the share of targets that follow their context once.
create view missing_mass as
with shares as (
    select
        run, step, bin_of(r) as grp,
        count(*) filter (split = 'train') as n_train, count(*) filter (split = 'val') as n_val,
        count(*) filter (split = 'train' and r_target = 1) / nullif(n_train, 0) as predicted,
        count(*) filter (split = 'val' and r_target = 0) / nullif(n_val, 0) as observed
    from counted_losses
    where r > 0
    group by run, step, grp
)

select run, step, bin, r_min, r_max, n_train, n_val, predicted, observed
from shares
join bins using (grp)
order by run, step, r_min
