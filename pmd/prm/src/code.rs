//! Named values of a field, as open enums: a device may send a value that has no name here.

/// A set of named values, for tools that print or compare any of them.
#[derive(Debug)]
pub struct CodeSet {
    /// The type's name.
    pub name: &'static str,
    /// Each value by name.
    pub codes: &'static [(&'static str, u64)],
}

/// Declares a newtype with constants for each set, and `CODES`, which lists them.
macro_rules! codes {
    ($(
        $(#[$doc:meta])*
        $name:ident($repr:ty) { $($(#[$code_doc:meta])* $code:ident = $value:expr),* $(,)? }
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
            pub struct $name(pub $repr);

            impl $name {
                $(
                    $(#[$code_doc])*
                    #[doc = concat!("\n\n`", stringify!($value), "`")]
                    pub const $code: Self = Self($value);
                )*

                const CODE_SET: $crate::CodeSet = $crate::CodeSet {
                    name: stringify!($name),
                    codes: &[$((stringify!($code), Self::$code.0 as u64)),*],
                };

                /// Reads it from `field`.
                #[inline(always)]
                pub fn read(field: $crate::Bits, buffer: &[u8]) -> Self {
                    Self(field.get(buffer) as $repr)
                }

                /// Its name, if it has one.
                pub fn name(self) -> Option<&'static str> {
                    let known = Self::CODE_SET.codes.iter().find(|code| code.1 == u64::from(self));
                    known.map(|code| code.0)
                }
            }

            impl From<$name> for u64 {
                #[inline(always)]
                fn from(code: $name) -> u64 {
                    code.0.into()
                }
            }

            /// As Linux prints it: `CREATE_CQ(0x400)`.
            impl std::fmt::Display for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    write!(f, "{}({:#x})", self.name().unwrap_or("unknown"), self.0)
                }
            }

            impl std::fmt::Debug for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    std::fmt::Display::fmt(self, f)
                }
            }
        )*

        pub(super) const CODES: &[&$crate::CodeSet] = &[$(&$name::CODE_SET),*];
    };
}
