-- One row per run, probe step and exact r. r is NULL for targets too near the start of their document.
create view gap_by_frequency as
select
    run,
    step,
    r,
    count(*) filter (split = 'train') as n_train,
    count(*) filter (split = 'val') as n_val,
    count(distinct unit) filter (split = 'train') as docs_train,
    count(distinct unit) filter (split = 'val') as docs_val,
    nats(sum(ticks(loss)) filter (split = 'train'), n_train) as train_loss,
    nats(sum(ticks(loss)) filter (split = 'val'), n_val) as val_loss,
    val_loss - train_loss as gap
from losses
group by run, step, r
order by run, step, r
