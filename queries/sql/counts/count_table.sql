-- One row per run, probe step and exact r: what the counts alone score on the run's probes.
-- `floor` is the empirical entropy at the train probe's targets. The table predicts
-- (r_target + 1 / vocabulary) / (r + 1), so a target that it never saw still has a finite loss.
create view count_table as
with predicted as (
    select
        run, step, r, split,
        -ln((r_target + 1 / vocab_size) / (r + 1)) as loss,
        if(r_target > 0, ln(greatest(r, 1) / greatest(r_target, 1)), null) as surprise
    from counted_losses
    join stored_runs using (run)
    where r is not null
),

points as (
    select
        run, step, r,
        count(*) filter (split = 'train') as n_train,
        count(*) filter (split = 'val') as n_val,
        nats(sum(ticks(surprise)) filter (split = 'train'), count(surprise) filter (split = 'train')) as floor,
        nats(sum(ticks(loss)) filter (split = 'train'), n_train) as train_loss,
        nats(sum(ticks(loss)) filter (split = 'val'), n_val) as val_loss,
        val_loss - train_loss as gap
    from predicted
    group by run, step, r
)

select
    run, step, r, n_train, n_val, floor, train_loss, val_loss, gap,
    avg(floor) over nearby as smooth_floor, avg(val_loss) over nearby as smooth_val_loss
from points
window nearby as (
    partition by run, step, gap is null order by r rows between reach(r) preceding and reach(r) following
)
order by run, step, r
