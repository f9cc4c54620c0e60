-- One row per audit and `level` of a `factor`: the document's source, the tokens visible, or the bin of r.
create view audit_breakdown as
with spans as (
    select *, if(visible = 0, 0, 1 << floor(log2(greatest(visible, 1)))::int) as fewest
    from audit_losses
),

grouped as (
    select
        run, step, pathway, mode, unit, change,
        unnest([
            {factor: 'source', level: coalesce(source, 'unlabelled'), rank: 0},
            {factor: 'visible', level: concat(fewest, if(fewest > 1, concat('-', 2 * fewest - 1), '')), rank: fewest},
            {factor: 'r', level: bin, rank: coalesce(r_min, -1)}
        ]) as grp
    from spans
    join bins on bins.grp = bin_of(r)
)

select run, step, pathway, mode, grp.factor, grp.level, grp.rank, * exclude (run, step, pathway, mode, grp)
from audit_effects(grouped)
order by run, step, pathway, mode, grp.factor, grp.rank, grp.level
