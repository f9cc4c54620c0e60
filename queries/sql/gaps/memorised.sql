-- One row per run with a control, probe step and distinct train (context, target).
-- `saved` is the loss that the memory took off it.
create view memorised as
select
    ours.run, ours.step, ours.context, ours.target, ours.r, ours.r_target, count(*) as n,
    avg(ours.loss) as loss, avg(theirs.loss) as control_loss, avg(theirs.loss - ours.loss) as saved
from losses as ours
join stored_runs as named using (run)
join stored_scores as theirs
    on (theirs.run, theirs.step, theirs.sample, theirs.idx) = (named.control, ours.step, ours.sample, ours.idx)
where ours.split = 'train' and ours.r > 0
group by ours.run, ours.step, ours.context, ours.target, ours.r, ours.r_target
