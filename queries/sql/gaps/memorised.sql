-- One row per run with a control, probe step and distinct train (context, target).
-- `saved` is the loss that the memory took off it.
create view memorised as
select
    run, step, context, target, r, r_target, count(*) as n,
    avg(loss) as loss, avg(other_loss) as control_loss, avg(other_loss - loss) as saved
from beside_control
join stored_targets using (sample, idx)
join stored_frequencies using (sample, idx)
where split = 'train' and r > 0
group by run, step, context, target, r, r_target
