-- One row per pair, probe step and target that both runs scored. `pairs` names a table of (run, other);
-- `scores`, `targets` and `matches` are like the `stored_` tables of those names, and hold both runs.
create macro paired_losses(pairs, scores, targets, matches) as table
with pair as materialized (select run, other from query_table(pairs)),

probes as materialized (select distinct run, step, split, sample from query_table(scores)),

-- Runs that share a sample number their targets alike. Only the others need them matched.
unlike as materialized (
    select distinct ours.sample, theirs.sample as their_sample
    from pair
    join probes as ours using (run)
    join probes as theirs on (theirs.run, theirs.step, theirs.split) = (other, ours.step, ours.split)
    where ours.sample != theirs.sample
),

unmatched as (from query_table(targets) where sample in (select unnest([sample, their_sample]) from unlike)),

-- A recorded target has a second identity, for runs that lack its first.
places as materialized (
    select *, false as is_second from target_places(unmatched)
    union all  -- rows with a `pos` match those without by their sequence
    select sample, idx, sequence_hash, sequence_pos, 1, true
    from unmatched
    where pos is not null and sequence_hash in (select sequence_hash from unmatched where pos is null)
    union all  -- rows of format 1 have no sequence hash, and match the same batches in the same order
    select sample, idx, text_hash, place, 1, true
    from unmatched
    where pos is null and sequence_hash is not null
        and text_hash in (select text_hash from unmatched where sequence_hash is null)
),

same as (
    select distinct unlike.sample, ours.idx, their_sample, theirs.idx as their_idx
    from unlike
    join places as ours using (sample)
    join places as theirs
        on (theirs.sample, theirs.text, theirs.place, theirs.nth) = (their_sample, ours.text, ours.place, ours.nth)
    where not (ours.is_second and theirs.is_second)
),

-- Runs on different train text have different leaks. Whoever reads this leaves out the run's own.
leaks as materialized (select sample, idx, true as is_left_out from left_out(matches) semi join unmatched using (sample)),

fair as (
    select same.* from same
    left join leaks as ours using (sample, idx)
    left join leaks as theirs on (theirs.sample, theirs.idx) = (their_sample, their_idx)
    where ours.is_left_out or theirs.is_left_out is null
),

-- Both sides are materialized. Else the planner may join them before `pair`, and so every run with every other.
renumbered as materialized (
    select run as other, step, sample, idx, loss as other_loss
    from query_table(scores)
    where run in (select other from pair)
    union all  -- one sequence may stand at several places, and so match several of their targets
    select run, step, fair.sample, fair.idx, min(loss)
    from query_table(scores) as theirs
    join fair on (their_sample, their_idx) = (theirs.sample, theirs.idx)
    group by run, step, fair.sample, fair.idx
),

wanted as materialized (
    select run, other, step, split, sample, idx, loss from pair join query_table(scores) using (run)
)

select run, other, step, split, sample, idx, loss, other_loss
from wanted
join renumbered using (other, step, sample, idx)
