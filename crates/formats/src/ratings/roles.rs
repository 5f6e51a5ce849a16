//! Which columns are the user, the item and the rating.

use std::collections::HashSet;

use gengap_core::{Error, Result, bail};

use super::{Columns, Request};
use crate::names::{has_word, words};
use crate::table::{Cell, Table, squeezed};

pub const ROLES: [&str; 3] = ["user", "item", "rating"];
/// The headers that each role goes by, after [`squeezed`] and without a final `id`.
const KNOWN_NAMES: [&[&str]; 3] = [
    &["user", "username", "customer", "reviewer", "rater", "member", "person", "u", "row"],
    &["item", "movie", "film", "product", "book", "isbn", "asin", "song", "i", "column", "col"],
    &["rating", "ratings", "bookrating", "score", "stars", "overall", "value"],
];
/// Columns that often stand beside ratings, and must not be taken for them by position.
const BYSTANDERS: &[&str] =
    &["timestamp", "time", "date", "index", "idx", "id", "ratingid", "reviewid", "rowid", "year"];

/// The rows from which a guess is confirmed, and the cells of each.
pub const SAMPLE: [usize; 2] = [5000, 64];
/// Fewer rows show no pattern.
const ENOUGH: usize = 20;
/// Dates such as 20240131, and times in seconds, lie above this.
const TIMES: f64 = 1e7;

/// The columns of the first `wanted` roles, and whether their order alone spoke for them.
pub fn choose(table: &Table, request: Request<'_>, wanted: usize) -> Result<(Vec<usize>, bool)> {
    let (names, roles) = (table.names(), ROLES[..wanted].join(","));
    if names.len() < wanted {
        let found = names.len();
        bail!("it needs the columns {roles}, and has only {found}");
    }
    let distinct =
        |found: &Vec<usize>| (1..found.len()).all(|at| !found[..at].contains(&found[at]));
    let alike = request.like.filter(|like| like.width == names.len());
    let alike = alike.and_then(|like| like.positions.get(..wanted)).map(<[usize]>::to_vec);
    let alike = alike.filter(|found| distinct(found) && found.iter().all(|&at| at < names.len()));
    let by_name =
        |like: &Columns| like.names.get(..wanted)?.iter().map(|name| table.find(name)).collect();
    if let Some(found) = request.like.and_then(by_name).filter(distinct) {
        return Ok((found, false));
    }
    if !request.typed.is_empty() {
        if !(wanted..=ROLES.len()).contains(&request.typed.len()) {
            bail!("--columns takes {wanted} names or positions: {roles}");
        }
        match request.typed[..wanted].iter().map(|typed| table.column(typed)).collect() {
            Ok(found) if distinct(&found) => return Ok((found, false)),
            Ok(_) => bail!("--columns names one column twice"),
            Err(error) if table.has_header() || alike.is_none() => return Err(error),
            Err(_) => {}
        }
    }
    let is_turned = |like: &Columns| like.positions.first() > like.positions.get(1);
    if !table.has_header() {
        if alike.is_none() && request.like.is_some_and(is_turned) {
            bail!(
                "it has no header, and the training file had its items before its users, so it is \
                 unclear which come first here; give --columns, or that file's header"
            );
        }
        // Pairs with a row index are as wide as ratings.
        let is_guess = alike.is_none() || wanted == 2;
        return Ok((alike.unwrap_or_else(|| (0..wanted).collect()), is_guess));
    }
    let Some(found) = by_header(names, wanted).filter(|(found, _)| distinct(found)) else {
        bail!("it is unclear which of the columns {names:?} are {roles}; give --columns");
    };
    let was_bare = request.like.is_some_and(|like| like.names.is_empty() && !is_turned(like));
    if was_bare && found.0[0] > found.0[1] {
        bail!(
            "it has its items before its users, and the training file had no header and was read the \
             other way round; give both a header, or both one order"
        );
    }
    Ok(found)
}

/// Roles go to the columns that are named for them. The others take the columns left over, in
/// order, if no named one is out of its usual place or no other column could be meant.
fn by_header(names: &[String], wanted: usize) -> Option<(Vec<usize>, bool)> {
    let bare: Vec<String> = names.iter().map(|name| squeezed(name)).collect();
    let mut named = [None; 3];
    for (role, known) in KNOWN_NAMES.into_iter().enumerate() {
        let bare = &bare;
        let called = |known| (0..bare.len()).filter(move |&at| is_named(&bare[at], known, role));
        let found: Vec<usize> = known.iter().flat_map(|known| called(known)).collect();
        let Some((&first, others)) = found.split_first() else { continue };
        // Of `score` and `stars`, either could be meant.
        let is_vague = role == 2 && wanted > 2 && !bare[first].contains("rating");
        if others.iter().any(|&other| is_vague || bare[other] == bare[first]) {
            return None;
        }
        let is_rival = |at: usize| at != first && may_be_own_rating(&names[at]);
        if role == 2 && wanted > 2 && (0..names.len()).any(is_rival) {
            return None;
        }
        named[role] = Some(first);
    }
    let is_spare = |at: &usize| !named.contains(&Some(*at)) && !BYSTANDERS.contains(&&*bare[*at]);
    let mut spare: Vec<usize> = (0..bare.len()).filter(is_spare).collect();
    let open = named[..wanted].iter().filter(|role| role.is_none()).count();
    let is_forced = open == 0 || (open == 1 && spare.len() == 1);
    spare.reverse();
    let found: Vec<usize> =
        named[..wanted].iter().map(|role| role.or_else(|| spare.pop())).collect::<Option<_>>()?;
    (is_forced || found.iter().copied().eq(0..wanted)).then_some((found, open > 0))
}

/// Whether a column is called as `user_rating` is, beside which `rating` may be the item's average.
fn may_be_own_rating(name: &str) -> bool {
    let (owners, kinds) = (["user", "my", "own", "given", "review"], KNOWN_NAMES[2]);
    words(name).len() == 2 && has_word(name, &[&owners]) && has_word(name, &[&kinds[..5]])
}

/// Refuses the columns `found` by their order, unless the first `rows` leave no other reading.
pub fn confirm(
    table: &Table,
    found: &[usize],
    rows: &[Vec<(String, Cell)>],
    is_later: bool,
) -> Result<()> {
    let names = table.names();
    let cells = |at: usize| rows.iter().filter_map(move |row| row.get(at));
    let numbers = |at: usize| -> Vec<f64> {
        let number =
            |(_, cell): &(_, Cell)| if let Cell::Number(it) = cell { Some(*it) } else { None };
        let all: Vec<f64> = cells(at).filter_map(number).collect();
        let words = cells(at).filter(|(_, cell)| *cell == Cell::Text).count();
        if all.len() > words { all } else { Vec::new() }
    };
    let distinct = |columns: &[usize]| {
        let of_row = |row| Vec::from_iter(columns.iter().map(|&at| text(row, at)));
        rows.iter().map(|row| of_row(&row[..])).collect::<HashSet<_>>().len()
    };
    let could_rate = |at: usize| numbers(at).iter().any(|number| number.abs() < TIMES);
    let is_open = |role: usize| !(table.has_header() && is_called(&names[found[role]], role));
    let is_bystander =
        |at: usize| table.has_header() && BYSTANDERS.contains(&&*squeezed(&names[at]));
    let refuse = |at: usize, what: &str| {
        let name = if table.has_header() { format!("{:?}", names[at]) } else { names[at].clone() };
        Err(Error::input(format!(
            "it is unclear which columns are {}: column {name} {what}; --columns gives their names \
             or positions. A matrix of users × items must be turned into a row for each rating, as \
             pandas' melt does",
            ROLES[..found.len()].join(",")
        ))
        .in_file(table.path()))
    };

    if let Some(&rating) = found.get(2).filter(|&&at| is_open(2) && at < SAMPLE[1]) {
        if !could_rate(rating) && cells(rating).any(|(_, cell)| *cell != Cell::Missing) {
            return refuse(rating, "holds words, dates or times");
        }
        let mut others = (0..names.len().min(SAMPLE[1])).filter(|at| !found.contains(at));
        if let Some(rival) =
            others.find(|&at| !is_bystander(at) && could_rate(at) && distinct(&[at]) > 1)
        {
            return refuse(rival, "could be the rating too");
        }
    }
    let (count, pairs) = (rows.len(), distinct(&found[..2]));
    for role in (0..2).filter(|&role| is_open(role) && found[role] < SAMPLE[1]) {
        let (at, other, own) = (found[role], found[1 - role], numbers(found[role]));
        if own.iter().any(|number| number.fract() != 0.0) {
            return refuse(at, "has fractions, unlike an id");
        }
        let counts_up = own.len() == count && own.windows(2).all(|two| two[1] == two[0] + 1.0);
        if found.len() == 2 && at == 0 && names.len() > 2 && own.len() == count && count > 1 {
            // With one pair for each user, a third column of a few values is the rating.
            let is_rated = 2 * distinct(&[2]) <= count.min(ENOUGH + 2) && own[0] != 0.0;
            if !is_rated
                && (counts_up && (own[0] == 0.0 || own[0] == 1.0 && count > 2)
                    || count >= ENOUGH / 2 && distinct(&[at]) == count)
            {
                return refuse(at, "differs in every row, as a row index does");
            }
        }
        if is_later || found.len() < 3 || count < ENOUGH {
            continue;
        }
        // A long file may be sorted by item, and start with one that many users have rated.
        if distinct(&[at]) == count && (count < SAMPLE[0] || counts_up && distinct(&[other]) > 1) {
            return refuse(at, "differs in every row, as a row index does");
        }
        let is_coarse = distinct(&[at]).max(distinct(&[other])) <= 11 && !own.is_empty();
        if 4 * (distinct(found) - pairs) > count || (is_coarse && 2 * pairs < count) {
            return refuse(at, "has so few values that the same pairs come again and again");
        }
    }
    Ok(())
}

fn text(row: &[(String, Cell)], at: usize) -> Option<&String> {
    row.get(at).map(|(text, _)| text)
}

/// Whether `name` is one of a role's, as `known` or, for an id, as `known_id`.
fn is_named(name: &str, known: &str, role: usize) -> bool {
    name.strip_prefix(known).is_some_and(|end| end.is_empty() || (end == "id" && role < 2))
}

fn is_called(name: &str, role: usize) -> bool {
    KNOWN_NAMES[role].iter().any(|known| is_named(&squeezed(name), known, role))
}
