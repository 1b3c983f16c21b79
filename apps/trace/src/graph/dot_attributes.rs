//! What the attributes of a Graphviz node or edge say about its weight.
//!
//! A weight must agree with a label of figures. Any other label is a caption if it has no digit, is the
//! node's name, or stands beside a weight. An unknown attribute that holds a digit is refused, and so are
//! `dir=back` and `dir=both`.

use std::borrow::Cow;

use tierlink_topology::text::suggestion;

use crate::text::excerpt;

/// The attributes of nodes and edges in Graphviz's manual that only affect a drawing.
const FOR_DRAWING: &str = "area arrowhead arrowsize arrowtail class color colorscheme comment constraint decorate \
    distortion edgehref edgetarget edgetooltip edgeurl fillcolor fixedsize fontcolor fontname fontsize gradientangle \
    group head_lp headclip headhref headlabel headport headtarget headtooltip headurl height href id image imagepos \
    imagescale labelangle labeldistance labelfloat labelfontcolor labelfontname labelfontsize labelhref labelloc \
    labeltarget labeltooltip labelurl layer len lhead lp ltail margin minlen nojustify ordering orientation penwidth \
    peripheries pin pos radius rects regular root samehead sametail samplepoints shape shapefile showboxes sides skew \
    sortv style tail_lp tailclip tailhref taillabel tailport tailtarget tailtooltip tailurl target tooltip url \
    vertices width xlabel xlp z _draw_ _ldraw_ _hdraw_ _tdraw_ _hldraw_ _tldraw_";

/// A cause, and the offset in the text that it belongs to.
pub(super) type Refusal = (usize, String);

/// The attributes that mean something to us, as indices into [`Values`].
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    label: Option<usize>,
    weight: Option<usize>,
    pub(super) copy_of: Option<usize>,
    pub(super) key: Option<usize>,
}

impl Attributes {
    /// Fills the gaps from `earlier`.
    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            label: self.label.or(earlier.label),
            weight: self.weight.or(earlier.weight),
            copy_of: self.copy_of.or(earlier.copy_of),
            key: self.key.or(earlier.key),
        }
    }
}

/// A value, parsed once however many edges share it.
pub(super) struct Value<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) offset: usize,
    /// If it is whole numbers with `-` between them.
    numbers: Option<Vec<u64>>,
    has_digits: bool,
}

#[derive(Default)]
pub(super) struct Values<'a>(Vec<Value<'a>>);

impl<'a> Values<'a> {
    /// Puts `key=text` into `attributes`, unless it has no bearing on the graph.
    pub(super) fn set(
        &mut self,
        attributes: &mut Attributes,
        key: &str,
        text: Cow<'a, str>,
        offset: usize,
    ) -> Result<(), String> {
        let has_digits = text.contains(|c: char| c.is_ascii_digit());
        let slot = match key.to_ascii_lowercase().as_str() {
            "label" => &mut attributes.label,
            "weight" => &mut attributes.weight,
            "copy_of" => &mut attributes.copy_of,
            "key" => &mut attributes.key,
            "dir" if ["back", "both"].contains(&&*text) => {
                return Err(format!(
                    "dir={text} draws an arrow against its edge; write an edge for each arrow"
                ));
            }
            // A program's own attribute is harmless as long as it holds no figure.
            key if !has_digits || FOR_DRAWING.split(' ').any(|known| known == key) => return Ok(()),
            _ => {
                let (key, hint) = (excerpt(key), suggestion(key, ["weight", "label"]));
                return Err(format!("the attribute {key} holds a figure that would not be used{hint}"));
            }
        };
        *slot = Some(self.0.len());
        let numbers =
            whole(&text).map(|number| vec![number]).or_else(|| text.split('-').map(whole).collect());
        self.0.push(Value { text, offset, numbers, has_digits });
        Ok(())
    }

    /// In Graphviz, an empty value undoes a default.
    pub(super) fn get(&self, index: Option<usize>) -> Option<&Value<'a>> {
        index.map(|index| &self.0[index]).filter(|value| !value.text.is_empty())
    }

    /// The numbers of a label of this `form`. `weight` is the second of them, and `absent` gives the rest without one.
    pub(super) fn figures<const N: usize>(
        &self,
        attributes: Attributes,
        name: Option<&str>,
        form: &str,
        mut absent: [u64; N],
    ) -> Result<[u64; N], Refusal> {
        let weight = self.get(attributes.weight).map(|value| match value.numbers.as_deref() {
            Some(&[weight]) => Ok(weight),
            _ => Err((
                value.offset,
                format!("expected a weight that is whole and not negative, found {}", excerpt(&value.text)),
            )),
        });
        let weight = weight.transpose()?;
        absent[1] = weight.unwrap_or(absent[1]);
        let is_caption = |label: &&Value| !label.has_digits || Some(&*label.text) == name;
        let Some(label) = self.get(attributes.label).filter(|label| !is_caption(label)) else {
            return Ok(absent);
        };

        let numbers = label.numbers.as_deref().unwrap_or_default();
        let problem = match (<[u64; N]>::try_from(numbers), weight) {
            (Ok(figures), _) if weight.is_none_or(|weight| weight == figures[1]) => return Ok(figures),
            // Next to a weight, a label may repeat it or be a caption.
            (Err(_), Some(weight)) if numbers.is_empty() || numbers == [weight] => return Ok(absent),
            (_, Some(weight)) => {
                format!("the label {} and the weight {weight} disagree", excerpt(&label.text))
            }
            (_, None) => {
                format!("expected a label of the form {form}, or a weight; found {}", excerpt(&label.text))
            }
        };
        Err((label.offset, problem))
    }
}

/// Also `5000.0` and `5e3`, as programs that keep weights as floats write them.
fn whole(text: &str) -> Option<u64> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let from_float =
        || text.trim().parse().ok().filter(|x: &f64| (0.0..=EXACT).contains(x) && x.fract() == 0.0);
    text.trim().parse().ok().or_else(|| from_float().map(|x| x as u64))
}
