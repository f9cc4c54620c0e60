-- How many points on either side a moving average takes in: half a window of max(3, round(sqrt r)).
create macro reach(r) as greatest(3, round(sqrt(r)))::bigint // 2
