-- Which side of zero an interval lies on. One that holds zero, or that is withheld, says neither.
create macro verdict(low, high, above, below) as
case when low > 0 then above when high < 0 then below else 'uncertain' end
