-- One row per run that those in view are related to. Finished runs that differ only in seed have one `design`.
-- A run may have several names, and `is_counted` under one of them.
create view designs as
with lost_seeds as (  -- a failed run that was made again is no loss
    select variant, count(*) as failed_seeds
    from (
        select variant from related_runs group by variant, stated_seed
        having bool_or(state = 'failed') and not bool_or(state = 'finished')
    )
    group by variant
)

select
    related.run, id, if(state = 'finished' and variant is not null, variant, id) as design, seed,
    row_number() over (partition by id order by related.run) = 1 as is_counted,
    viewed.run is not null as in_view,
    bool_or(in_view) over (partition by design) as design_in_view,
    coalesce(failed_seeds, 0) as failed_seeds, rivals, leaks, parameters, active_parameters, flops, seconds
from related_runs as related
left join (select run from stored_runs) as viewed on viewed.run = related.run
left join lost_seeds using (variant)
where state not in ('failed', 'damaged')
