//! Decides which render shows which photograph, from their names alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use super::names::Words;
use crate::error::{Error, Result, Setting};

/// The positions of a render and of its photograph.
type Pairs = Vec<[usize; 2]>;

/// The photographs of a dataset, whose order is known.
pub(super) struct InSplit<'a> {
    /// The index of each photograph within its split.
    pub indices: &'a [usize],
    /// The names of the whole split's views.
    pub names: &'a [&'a str],
}

/// Also returns how the images were paired, if it was not by equal names.
pub(super) fn pair(
    renders: &[&str],
    photos: &[&str],
    split: Option<InSplit<'_>>,
) -> Result<(Pairs, Option<&'static str>)> {
    let (counts_up, view) = (counts_up(renders), |name: &&str| Words::of(name).view());
    let is_one_each = counts_up && renders.len() == photos.len();
    // Numbers that count up can equal photographs' names by chance, so they count as names only if none is left over.
    let are_bare = counts_up && renders.len() > 1 && renders.iter().all(|name| Words::of(name).is_bare_number());
    let may_be_counters = are_bare || (is_one_each && split.as_ref().is_some_and(|it| it.names.len() > photos.len()));
    let fit_split = split.as_ref().filter(|_| are_bare).is_none_or(|InSplit { names, .. }| {
        let known: HashSet<Words> = names.iter().map(view).collect();
        [photos.len(), names.len()].contains(&renders.len()) && renders.iter().all(|it| known.contains(&view(it)))
    });
    let holds = |pairs: &Pairs, must_be_whole: bool| match must_be_whole {
        true => pairs.len() == photos.len() && fit_split,
        false => !pairs.is_empty(),
    };
    let by_name = by_key(renders, photos, |name| *name);
    if holds(&by_name, may_be_counters) {
        return Ok((by_name, None));
    }
    let by_view = by_key(renders, photos, view);
    if holds(&by_view, counts_up) {
        return Ok((by_view, Some("by their names, without words such as `pred` and `gt`")));
    }

    let numbers = numbered(renders).ok_or_else(|| {
        let cause = "its images neither have the names of photographs, nor are they one numbered series";
        let remedy = "give paired images one name or one number, or choose the renders with a pattern for `only`";
        Error::input(cause, remedy).about([Setting::Only])
    })?;
    let find = |(photo, number): (usize, u64)| Some([*numbers.get(&number)?, photo]);
    let by_own_number: Pairs =
        numbered(photos).into_iter().flatten().filter_map(|(it, photo)| find((photo, it))).collect();
    let mut order: Vec<usize> = (0..photos.len()).collect();
    if let Some(InSplit { indices, names }) = split {
        let by_index: Pairs = indices.iter().map(|&index| index as u64).enumerate().filter_map(find).collect();
        if by_index.len() == photos.len() && [photos.len(), names.len()].contains(&renders.len()) {
            return Ok((by_index, Some("by the index of each view in its split")));
        }
    } else {
        order.sort_by_cached_key(|&photo| Words::of(photos[photo]));
    }
    if by_own_number.len() == renders.len() && (renders.len() == photos.len() || !counts_up) {
        return Ok((by_own_number, Some("by their numbers")));
    }
    if is_one_each {
        return Ok((numbers.into_values().zip(order).map(Into::into).collect(), Some("in order")));
    }
    // A program that renders every 8th view numbers its renders 0, 1, 2, so equal numbers prove nothing.
    let cause = format!("its {} numbered images cannot be matched with {} photographs", renders.len(), photos.len());
    Err(unmatched_counters(cause))
}

pub(super) fn unmatched_counters(cause: String) -> Error {
    let remedy = "give `data` with the `views` or `every` that were rendered, or name each render after its photograph";
    Error::input(cause, remedy).about([Setting::Data, Setting::Views, Setting::Every])
}

/// Whether the names differ only in a number, which runs from 0 or 1 without a gap.
pub(super) fn counts_up(names: &[&str]) -> bool {
    numbered(names).is_some_and(|numbers| {
        let (first, last) = (numbers.keys().next(), numbers.keys().next_back());
        first.zip(last).is_some_and(|(&first, &last)| first <= 1 && last - first == numbers.len() as u64 - 1)
    })
}

/// Pairs masks as renders are paired. There may be masks for more photographs than are scored, so equal numbers are
/// enough, as with DTU's `mask/007.png` and `image/000007.png`.
pub(super) fn pair_masks(masks: &[&str], photos: &[&str]) -> (Pairs, Option<&'static str>) {
    pair(masks, photos, None).unwrap_or_else(|_| {
        let number = |name: &&str| Words::of(name).numbers().last().ok_or(name.to_string());
        (by_key(masks, photos, number), Some("by their numbers"))
    })
}

/// Pairs the names that have equal keys, if no other name on either side has that key.
fn by_key<'a, K: Eq + Hash>(renders: &[&'a str], photos: &[&'a str], key: impl Fn(&&'a str) -> K) -> Pairs {
    let mut sides: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
    for (side, names) in [renders, photos].into_iter().enumerate() {
        names.iter().enumerate().for_each(|(position, name)| sides.entry(key(name)).or_default()[side].push(position));
    }
    let unique = sides.into_values().filter(|sides| sides.iter().all(|side| side.len() == 1));
    unique.map(|sides| sides.map(|side| side[0])).collect()
}

/// Maps each name's number to its position, if the names differ in nothing but that number.
fn numbered(names: &[&str]) -> Option<BTreeMap<u64, usize>> {
    let parts: Vec<_> = names.iter().map(|name| Words::of(name).split_number()).collect::<Option<_>>()?;
    let numbers: BTreeMap<_, _> = parts.iter().map(|(number, _)| *number).zip(0..).collect();
    (numbers.len() == names.len() && parts.iter().all(|(_, rest)| *rest == parts[0].1)).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists the pairs as `render=photograph`.
    fn paired(renders: &str, photos: &str, split: Option<InSplit<'_>>) -> Option<String> {
        let [renders, photos] = [renders, photos].map(|names| Vec::from_iter(names.split(' ')));
        let (mut pairs, _) = pair(&renders, &photos, split).ok()?;
        pairs.sort();
        Some(Vec::from_iter(pairs.iter().map(|&[a, b]| format!("{}={}", renders[a], photos[b]))).join(" "))
    }

    #[test]
    fn names_are_paired_only_when_that_is_no_guess() {
        for (renders, photos, pairs) in [
            ("a b", "b c", Some("b=b")),
            ("r_0 r_1 r_2", "r_1 r_2 r_3", Some("r_1=r_1 r_2=r_2")),
            ("left_pred right_pred", "left right", Some("left_pred=left right_pred=right")),
            ("scan24_r_0 scan24_r_1", "scan24_gt_0 scan24_gt_1", Some("scan24_r_0=scan24_gt_0 scan24_r_1=scan24_gt_1")),
            ("color_000 color_001 color_002", "r_0 r_16 r_8", Some("color_000=r_0 color_001=r_8 color_002=r_16")),
            ("000 001", "001 002", Some("000=001 001=002")),
            ("color_003 color_005", "r_3 r_4 r_5", Some("color_003=r_3 color_005=r_5")),
            ("000 001", "r_0 r_1 r_2 r_3", None),
            ("color_000 color_001", "0 1 2 3", None),
            ("000 001 002", "000 001 002 003 004", None),
            ("000 002", "000 001 002", Some("000=000 002=002")),
            ("a b", "c d", None),
        ] {
            assert_eq!(paired(renders, photos, None).as_deref(), pairs, "{renders}");
        }
    }

    #[test]
    fn numbered_renders_follow_the_order_of_a_dataset() {
        let split = |indices| Some(InSplit { indices, names: &["a", "b", "c"] });
        assert_eq!(paired("000 001 002", "r_2 r_0 r_1", split(&[0, 1, 2])).unwrap(), "000=r_2 001=r_0 002=r_1");
        assert_eq!(paired("000 001", "a c", split(&[0, 2])).unwrap(), "000=a 001=c");
        assert_eq!(paired("000 001 002", "a c", split(&[0, 2])).unwrap(), "000=a 002=c");
    }

    #[test]
    fn counters_are_not_taken_for_the_names_of_a_datasets_views() {
        let split = |indices, names| Some(InSplit { indices, names });
        let from_one = &["1", "2", "3", "4"][..];
        assert_eq!(paired("0 1 2 3", "1 3", split(&[0, 2], from_one)).unwrap(), "0=1 2=3");
        assert_eq!(paired("1 2 3 4", "1 3", split(&[0, 2], from_one)).unwrap(), "1=1 3=3");
        assert_eq!(paired("0 1 2", "2", split(&[1], from_one)), None);
        assert_eq!(paired("r_0 r_1", "r_0 r_2", split(&[0, 2], &["r_0", "r_1", "r_2"])).unwrap(), "r_0=r_0 r_1=r_2");
    }
}
