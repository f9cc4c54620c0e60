-- One row per run that those in view are related to. Finished runs that differ only in seed have one `design`.
-- A run may have several names, and `is_counted` under one of them.
create view designs as
select
    related.run, id, if(state = 'finished' and variant is not null, variant, id) as design,
    state = 'finished' and variant is null as has_no_seed,
    row_number() over (partition by id order by related.run) = 1 as is_counted,
    viewed.run is not null as in_view,
    bool_or(in_view) over (partition by design) as design_in_view,
    leaks, parameters, active_parameters, flops, seconds
from related_runs as related
left join (select run from stored_runs) as viewed on viewed.run = related.run
where state not in ('failed', 'damaged')
