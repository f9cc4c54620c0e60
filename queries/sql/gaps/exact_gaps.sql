-- One row per run, probe step and exact r, from a table like `unit_sums`.
create macro exact_gaps(summed) as table
with units as (
    select run, step, r, split, unit, sum(total) as total, sum(n) as n
    from query_table(summed)
    group by run, step, r, split, unit
)

select
    run,
    step,
    r,
    coalesce(sum(n) filter (split = 'train'), 0)::bigint as n_train,
    coalesce(sum(n) filter (split = 'val'), 0)::bigint as n_val,
    count(*) filter (split = 'train') as docs_train,
    count(*) filter (split = 'val') as docs_val,
    nats(sum(total) filter (split = 'train'), n_train) as train_loss,
    nats(sum(total) filter (split = 'val'), n_val) as val_loss,
    val_loss - train_loss as gap
from units
group by run, step, r
