-- One row per audit and `level` of a `factor`: the document's source, the tokens visible, r, match or repeat.
create view audit_breakdown as
with audited as (select distinct sample, idx from stored_audits),

kept as (from clean(audited, stored_matches)),

valued as materialized (
    unpivot (
        select
            sample, idx, unit, coalesce(source, 'unlabelled') as source,
            visible::text as visible, coalesce(r::text, '') as r, match::text as match, repeat::text as repeat
        from described(kept)
    )
    on source, visible, r, match, repeat into name factor value value
),

levels as (
    select factor, value, {factor: factor, of: level_of(factor, value)} as grp
    from (select distinct factor, value from valued)
),

grouped as (
    select paired.*, unit, grp
    from audit_pairs as paired
    join valued using (sample, idx)
    join levels using (factor, value)
)

select
    run, step, pathway, mode, grp.factor, grp.of.level, if(grp.factor = 'source', 0, grp.of.rank)::bigint as rank,
    * exclude (run, step, pathway, mode, grp)
from audit_effects(grouped)
order by run, step, pathway, mode, grp.factor, rank, grp.of.level
