-- One row per training step. `train_loss` is the online loss of its batch, before the update.
-- `val_loss` is of the traced val batches, else of the val probe, else NULL. `epoch` is passes completed.
create view steps as
with parts as (  -- a recorded loop writes a row for each rank and micro-batch
    select
        run,
        step,
        max(epoch) as epoch,
        weighted_avg(train_loss, coalesce(weight, 1)) as train_loss,
        weighted_avg(val_loss, coalesce(weight, 1)) as val_loss
    from stored_steps
    group by run, step
),

norms as (
    select
        run,
        step,
        max(rms) filter (split = 'train' and pathway = 'bigram') as bigram_rms,
        max(rms) filter (split = 'train' and pathway = 'trigram') as trigram_rms,
        max(rms) filter (split = 'train' and pathway = 'total') as total_rms,
        max(rms) filter (split = 'val' and pathway = 'bigram') as val_bigram_rms,
        max(rms) filter (split = 'val' and pathway = 'trigram') as val_trigram_rms,
        max(rms) filter (split = 'val' and pathway = 'total') as val_total_rms
    from injections
    group by run, step
)

select run, step, epoch, train_loss, val_loss, columns('_rms$')
from parts
left join norms using (run, step)
order by run, step
