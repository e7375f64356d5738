//! Seeded damage to a JSON file, of the kinds that get past its parser and into what follows.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};

/// The edges of every integer type and limit, and values of the wrong kind.
const VALUES: &str = r#"[0, 0, 1, 1, 2, 3, 4, 7, 16, 63, 64, 65, 255, 256, 4096, 65535, 65536, 1048576, 2147483647,
    4294967295, 4294967296, 1099511627776, 4611686018427387904, 9223372036854775807, 18446744073709551615,
    -1, -2, -9223372036854775808, 0.5, 1e-9, 1e18, 1e300, -1e300, true, false, null, [], {}, [0], [0, 0, 0], [[]],
    "", " ", "0", "1ps", "1ns", "1s", "100s", "9000000s", "1cycles", "9e18cycles", "1B/s", "1e18B/s", "1Hz",
    "9e18Hz", "1TiB", "nan", "inf", "all", "rank", "block", "lane", "\u0000", "<&\"\n", "é€𝄞"]"#;

/// What expressions and slices are made of.
const TOKENS: &str = "+1 -1 *0 *2 /0 %0 <<63 >>64 *4294967296 -9223372036854775807 - ! ( ) [ ] : , ? = . _ e \
    [0] [:] [1:] [:1] [0:0] [0,0] [-1] [rank] +rank +block +lane us cycles KiB @ && == min( if( é ² 0 1 9";

pub struct Mutator {
    random: ChaCha8Rng,
}

/// Every object member in some files, for grafting into others.
pub type Donors = Vec<(String, Value)>;

pub fn donors(files: &[Value]) -> Donors {
    let objects = files.iter().flat_map(|file| pointers(file).into_iter().map(|at| file.pointer(&at)));
    objects.filter_map(|value| value?.as_object().cloned()).flatten().collect()
}

fn pointers(root: &Value) -> Vec<String> {
    let (mut found, mut open) = (Vec::new(), vec![(String::new(), root)]);
    while let Some((at, value)) = open.pop() {
        let items = value.as_array().into_iter().flatten().enumerate();
        open.extend(items.map(|(index, item)| (format!("{at}/{index}"), item)));
        let members = value.as_object().into_iter().flatten().filter(|(key, _)| *key != "description");
        open.extend(
            members.map(|(key, item)| (format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), item)),
        );
        found.push(at);
    }
    found
}

impl Mutator {
    pub fn new(seed: u64) -> Mutator {
        Mutator { random: ChaCha8Rng::seed_from_u64(seed) }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.next_u32() as usize % end
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    pub fn odd_value(&mut self) -> Value {
        self.pick(&serde_json::from_str::<Vec<Value>>(VALUES).unwrap()).clone()
    }

    /// Inserts a token or removes a few characters.
    pub fn retype(&mut self, text: &str) -> String {
        let at = if self.below(2) == 0 {
            text.len()
        } else {
            text.floor_char_boundary(self.below(text.len() + 1))
        };
        match self.below(4) {
            0 => format!("{}{}", &text[..text.floor_char_boundary(at.saturating_sub(2))], &text[at..]),
            _ => format!("{}{}{}", &text[..at], self.pick(&Vec::from_iter(TOKENS.split(' '))), &text[at..]),
        }
    }

    /// Changes one value of `file`.
    pub fn mutate(&mut self, file: &mut Value, grafts: &Donors) {
        let own = donors(std::slice::from_ref(file));
        let at = self.pick(&pointers(file)).clone();
        let key = at.rsplit('/').next().unwrap();
        let pool = if self.below(3) == 0 || own.is_empty() { grafts } else { &own };
        let namesakes: Vec<_> = pool.iter().filter(|(name, _)| name == key).collect();
        let Some(value) = file.pointer_mut(&at) else { return };
        match (self.below(8), value) {
            (0 | 1, value) if !namesakes.is_empty() => *value = self.pick(&namesakes).1.clone(),
            (2..6, Value::String(text)) => *text = self.retype(text),
            (2..5, value) if let Some(number) = value.as_i64() => {
                *value = json!(self.pick(&[
                    number.saturating_sub(1),
                    number.saturating_add(1),
                    number / 2,
                    number.saturating_mul(2)
                ]));
            }
            (choice @ 0..7, Value::Array(items)) if !items.is_empty() => {
                let (one, other) = (self.below(items.len()), self.below(items.len()));
                match choice % 3 {
                    0 => drop(items.remove(one)),
                    1 => items.insert(other, items[one].clone()),
                    _ => items.swap(one, other),
                }
            }
            (0..4, Value::Object(members)) if !members.is_empty() => {
                let key = members.keys().nth(self.below(members.len())).unwrap().clone();
                let removed = members.shift_remove(&key).unwrap();
                if self.below(3) == 0 {
                    members.insert(self.retype(&key), removed);
                }
            }
            (_, Value::Object(members)) => members.extend([self.pick(grafts).clone()]),
            (_, value) => *value = self.odd_value(),
        }
    }

    /// Cuts a file short or spoils one byte.
    pub fn corrupt(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        if self.below(2) == 0 { bytes.truncate(at) } else { bytes[at] = self.below(256) as u8 }
    }
}
