-- One row per finished run and pathway that it was `retrained` without, from the same seed.
create view retrainings as
-- A run may have several names. It goes by the shortest of those in view.
with finished as (
    select
        arg_min(run, (run not in (select run from stored_runs), length(run), run)) as run,
        variant, seed, steps as step, any_value(leaks) as leaks,
        list_distinct(flatten(list(map_entries(retrains::json::map(text, text))))) as retrains
    from related_runs
    where state = 'finished'
    group by id, variant, seed, steps
)

select whole.run, entry.key as pathway, less.run as retrained, whole.variant, seed, step, less.leaks
from finished as whole
cross join unnest(whole.retrains) as entries(entry)
join finished as less using (seed, step)
where less.variant = entry.value
