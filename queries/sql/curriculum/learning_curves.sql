-- One row per run, criterion and step at which the development trials were scored.
create view learning_curves as
select run, step, stage, criterion, count(*) as n_trials, avg(correct::int) as accuracy
from trials
where split = 'dev'
group by run, step, stage, criterion
order by run, step, stage, criterion
