-- One row per finished run and pathway that it was retrained without, from the same seed.
-- `delta` is the retrained model's val loss less the run's: above zero, having the pathway helps.
create view benefits as
-- A run may have several names. It goes by the shortest of those in view.
with finished as (
    select
        arg_min(run, (run not in (select run from stored_runs), length(run), run)) as run,
        variant, seed, steps as step, any_value(leaks) as leaks,
        list_distinct(flatten(list(map_entries(retrains::json::map(text, text))))) as retrains
    from retrained_runs
    where state = 'finished'
    group by id, variant, seed, steps
),

retrained as (
    select less.run, whole.run as other, entry.key as pathway, whole.variant, seed, step, less.leaks
    from finished as whole
    cross join unnest(whole.retrains) as entries(entry)
    join finished as less using (seed, step)
    where less.variant = entry.value
),

pairs as (select distinct run, other from retrained),

scored as materialized (
    from paired_losses(pairs, retrained_scores, retrained_targets, retrained_matches) where split = 'val'
),

paired as (
    select scored.*, unit, 'clean' as grp from scored join clean(retrained_targets, retrained_matches) using (sample, idx)
    union all
    select scored.*, unit, 'uncopied' from scored join uncopied(retrained_targets, retrained_matches) using (sample, idx)
),

-- It helps only if it also does without the passages that clean documents copy from train.
compared as (
    select *, max(val_delta_low) filter (grp = 'uncopied') over (partition by run, other, step) as uncopied_low
    from paired_differences(paired, false)
)

select
    other as run, pathway, run as retrained, variant, seed, n_val as n_targets, docs_val as n_docs,
    val_delta as delta, val_delta_low as delta_low, val_delta_high as delta_high, interval_status,
    verdict(if(uncopied_low > 0, val_delta_low, null), val_delta_high, 'helps', 'hurts', leaks) as verdict, leaks
from compared
join retrained using (run, other, step)
where grp = 'clean'
order by other, pathway
