-- One row per training step. `train_loss` is the online loss of its batch, before the update.
-- `val_loss` is of the val probe's clean documents, as in every other view, and `traced_val_loss` of the
-- trace's val batches. `epoch` is passes completed.
create view steps as
with parts as (  -- a recorded loop writes a row for each rank and micro-batch
    select
        run,
        step,
        max(epoch) as epoch,
        weighted_avg(train_loss, coalesce(weight, 1)) as train_loss,
        weighted_avg(val_loss, coalesce(weight, 1)) as stated_val_loss
    from stored_steps
    group by run, step
),

-- What a run states is of leaked documents too, of one rank, or of its trace.
probed as (
    select run, step, nats(sum(ticks(loss)), count(*)) as probed_val_loss
    from clean(stored_scores, stored_matches)
    where split = 'val'
    group by run, step
),

norms as (
    select
        run,
        step,
        max(rms) filter (split = 'train' and pathway = 'total') as total_rms,
        max(rms) filter (split = 'val' and pathway = 'total') as val_total_rms
    from injections
    group by run, step
)

select
    run, step, epoch, train_loss,
    if(n is null or (state = 'failed' and not traces_val), stated_val_loss, probed_val_loss) as val_loss,
    columns('_rms$'), if(traces_val, stated_val_loss, null) as traced_val_loss
from parts
join stored_runs using (run)
left join probed using (run, step)
left join norms using (run, step)
order by run, step
