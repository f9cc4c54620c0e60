-- One row per curriculum trial and scoring. `split` is dev or test; `wiped` trials lost their state in silence.
create view trials as
with answered as (
    select run, step, split, sample, trial, written, correct, false as wiped from stored_answers
    union all
    select run, step, split, sample, trial, written, correct, true from stored_audit_answers where mode != 'normal'
)

select
    run, step, if(split = 'val', 'test', split) as split, wiped, trial, stage, criterion, threshold, aim,
    prompt, answer, written, correct, delay, operation, left_digits, right_digits, carries
from answered
join stored_trials using (sample, trial)
