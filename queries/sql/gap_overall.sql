-- One row per run and probe step: the gap over all targets.
create view gap_overall as
with units as (
    select run, step, 0 as grp, split, unit, sum(ticks(loss)) as total, count(*) as n
    from losses
    group by run, step, split, unit
)

select
    run, step, n_train, n_val, docs_train, docs_val, train_mean as train_loss, val_mean as val_loss,
    estimate as gap, low as gap_low, high as gap_high, effective_docs, interval_status
from bootstrap(units, true)
order by run, step
