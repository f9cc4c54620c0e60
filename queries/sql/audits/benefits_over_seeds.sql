-- One row per variant and pathway: the spread of `benefits` over training seeds, which no document interval shows.
create view benefits_over_seeds as
select
    arg_min(run, seed) as run, pathway, count(*) as seeds,
    avg(delta) as delta, stddev_samp(delta) as delta_sd, min(delta) as delta_min, max(delta) as delta_max
from benefits
group by variant, pathway
order by run, pathway
