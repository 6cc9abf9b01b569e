//! A result against two recordings. It must equal them where they agree, and have their shape elsewhere.

use std::collections::BTreeSet;

use lilux::json::is_same;
use serde_json::Value;

use crate::{clip, pattern};

/// Many servers answer with JSON as text. Its layout does not count.
fn inner(value: &Value) -> Option<Value> {
    serde_json::from_str(value.as_str()?).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

fn keys(value: &Value) -> Option<BTreeSet<&String>> {
    Some(value.as_object()?.keys().collect())
}

fn has_same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

/// A text with each run of digits as one `#`.
fn form(value: &Value) -> Option<String> {
    Some(pattern!("[0-9]+").replace_all(value.as_str()?, "#").into())
}

/// Whether `got` keeps the numbers that follow the last one to differ. A clock carries into those before its
/// seconds, but not into its zone.
fn keeps_tail(all: [&Value; 3]) -> bool {
    let [a, b, got] = all.map(|value| {
        Vec::from_iter(pattern!("[0-9]+").find_iter(value.as_str().unwrap_or_default()).map(|run| run.as_str()))
    });
    let steady = a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    got.ends_with(&a[a.len() - steady..])
}

/// Calls `leaf` with each place below which the three do not have the same structure, until it returns something.
fn descend<T>(place: &str, all: [&Value; 3], leaf: &mut dyn FnMut(&str, [&Value; 3]) -> Option<T>) -> Option<T> {
    if let [Some(a), Some(b), Some(c)] = all.map(inner) {
        return descend(place, [&a, &b, &c], leaf);
    }
    match (all.map(keys), all.map(|value| value.as_array().map(Vec::len))) {
        ([Some(a), Some(b), Some(c)], _) if a == b && b == c => {
            a.into_iter().find_map(|key| descend(&format!("{place}.{key}"), all.map(|value| &value[key]), leaf))
        }
        (_, [Some(a), Some(b), Some(c)]) if a == b && b == c => {
            (0..a).find_map(|at| descend(&format!("{place}[{at}]"), all.map(|value| &value[at]), leaf))
        }
        _ => leaf(place, all),
    }
}

/// The places at which the two recordings differ.
pub(super) fn varying(first: &Value, second: &Value) -> Vec<String> {
    let mut places = Vec::new();
    descend::<()>("data", [first, second, first], &mut |place, [a, b, _]| {
        places.extend((!is_same(a, b)).then(|| place.to_owned()));
        None
    });
    places
}

/// The same type, with the same keys, and members that are each like one of the model's.
fn is_like(model: &Value, got: &Value) -> bool {
    match (model, got) {
        (Value::Object(fields), _) => {
            keys(model) == keys(got) && fields.iter().all(|(key, field)| is_like(field, &got[key]))
        }
        (Value::Array(models), Value::Array(members)) => {
            models.is_empty() || members.iter().all(|member| models.iter().take(20).any(|model| is_like(model, member)))
        }
        _ => has_same_type(model, got),
    }
}

/// The first place at which `got` is not as the recordings are.
pub(super) fn difference(first: &Value, second: &Value, got: &Value) -> Option<String> {
    descend("data", [first, second, got], &mut |place, [a, b, got]| {
        let (is_fixed, is_structure) = (is_same(a, b), keys(a).is_some() && keys(a) == keys(b));
        let has_fixed_length = a.as_array().zip(b.as_array()).is_some_and(|(a, b)| a.len() == b.len());
        let (fits, how) = match form(a) {
            _ if is_fixed || is_structure || has_fixed_length => (is_same(a, got), "be"),
            // It would have been taken apart if it were JSON too.
            Some(_) if inner(a).is_some() && inner(b).is_some() => (false, "be"),
            Some(own) if Some(&own) == form(b).as_ref() => {
                (Some(own) == form(got) && keeps_tail([a, b, got]), "differ only as a clock does from")
            }
            _ if a.is_object() && b.is_object() => (got.is_object(), "be like"),
            _ => (is_like(a, got) || is_like(b, got), "be like"),
        };
        let as_text = if inner(a).is_some() && !got.is_string() { " The original gives its JSON as text." } else { "" };
        let [a, got] = [a, got].map(|value| clip(&value.to_string(), 400));
        (!fits).then(|| format!("{place} should {how} {a}, but is {got}.{as_text}"))
    })
}

/// Why a call that the `old` input schema takes could be refused by the `new`.
pub(super) fn schemas(old: &Value, new: &Value) -> Option<String> {
    let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    let lost = keys(&old["properties"]).into_iter().flatten().find(|name| new["properties"].get(name).is_none());
    let is_remark = |key: &String| ["description", "title", "default", "examples"].contains(&key.as_str());
    let narrows = |name: &&String| {
        let rules = new["properties"][name].as_object().into_iter().flatten();
        rules.filter(|(key, _)| !is_remark(key)).any(|(key, rule)| old["properties"][name][key] != *rule)
    };
    if let Some(name) = keys(&old["properties"]).into_iter().flatten().find(narrows) {
        return Some(format!("its parameter {name:?} has a type or a limit that the original's does not"));
    }
    let added = required(new).into_iter().find(|name| !required(old).contains(name));
    let added = added.map(|name| format!("it requires the parameter {name}, which the original does not"));
    lost.map(|name| format!("its schema lacks the original's parameter {name:?}")).or(added)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from), "[ab0-2]{0,3}".prop_map(Value::from)];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[xy]", inner, 0..3).prop_map(|fields| json!(fields)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]
        #[test]
        fn either_recording_passes_and_a_steady_one_takes_nothing_else(a in any_json(), b in any_json()) {
            prop_assert_eq!([difference(&a, &b, &a), difference(&a, &b, &b)], [None, None]);
            prop_assert_eq!(difference(&a, &a, &b).is_none(), a == b);
            prop_assert_eq!(varying(&a, &b).is_empty(), a == b);
        }
    }

    #[test]
    fn a_clock_is_compared_by_shape_and_its_neighbours_exactly() {
        let at = |time: &str, zone: &str| json!({"time": time, "zone": zone});
        let [first, second] = ["10:00:01", "10:00:02"].map(|time| json!(format!("{:#}", at(time, "UTC"))));
        assert_eq!(varying(&first, &second), ["data.time"]);
        let passes = |got: Value| difference(&first, &second, &got).is_none();
        assert!(passes(at("23:59:59", "UTC").to_string().into()));
        assert!(!passes(at("23:59:59", "CET").to_string().into()));
        assert!(!passes(at("23:59", "UTC").to_string().into()));
        assert!(!passes(at("10:00:01", "UTC")) && !passes("no JSON".into()));
        let [first, second] = ["10:00:01+09:00", "10:00:02+09:00"].map(Value::from);
        let verdicts =
            ["11:30:00+09:00", "01:00:03+00:00"].map(|got| difference(&first, &second, &got.into()).is_none());
        assert_eq!(verdicts, [true, false]);
        let zone = |rules: Value| json!({"properties": {"zone": rules}});
        assert!(schemas(&zone(json!({"type": "string"})), &zone(json!({"enum": ["UTC"]}))).is_some());
        assert!(difference(&json!(u64::MAX), &json!(u64::MAX), &json!(u64::MAX - 1)).is_some());
    }
}
