//! Plain data for everything that is observed, of the local member and of its peers alike.
//!
//! A recording stores these types. Give a new field a default, and rename or retype none.

mod cluster;
mod comparison;
mod policy;
mod port;
mod process;
mod replies;
mod sample;
mod time;

pub use cluster::*;
pub use comparison::*;
pub use policy::*;
pub use port::*;
pub use process::*;
pub use replies::*;
pub use sample::*;
pub use time::*;

/// An enum whose variants have public names: in JSON, in metrics and in text.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $label:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $label)] $variant),+ }

        #[allow(dead_code)]
        impl $name {
            pub const ALL: [Self; [$($label),+].len()] = [$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $label),+ }
            }
        }
    };
}
pub(crate) use named;
