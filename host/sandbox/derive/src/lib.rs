//! Derives `ToValue` and `FromValue` for the records, variants and enums that `tensorcell_sandbox::bindgen!` generates.
//!
//! Those have no generics, and a case has at most one payload. So names are all that it reads, with no dependencies.

#![forbid(unsafe_code)]

use proc_macro::{Delimiter, TokenStream, TokenTree};

/// Implements `ToValue` and `FromValue`.
#[proc_macro_derive(Convert)]
pub fn convert(item: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(item);
    let [.., keyword, name, TokenTree::Group(body)] = &tokens[..] else { panic!("expected a struct or an enum") };
    let body = Vec::from_iter(body.stream());
    let Methods { into_value, zero, from_value } =
        if keyword.to_string() == "struct" { record(&body) } else { variant(&body) };
    let code = format!(
        "const _: () = {{
            use tensorcell_sandbox::native::{{FromValue, ToValue, Value}};
            impl ToValue for {name} {{
                fn into_value(self) -> Value {{ {into_value} }}
                fn zero() -> Self {{ {zero} }}
            }}
            impl FromValue for {name} {{
                fn from_value(value: Value) -> Option<Self> {{ {from_value} }}
            }}
        }};"
    );
    code.parse().expect("the generated code is valid")
}

/// The bodies of the traits' methods.
struct Methods {
    into_value: String,
    zero: String,
    from_value: String,
}

fn record(body: &[TokenTree]) -> Methods {
    let after_pub = body.windows(2).filter(|pair| pair[0].to_string() == "pub");
    let fields = Vec::from_iter(after_pub.map(|pair| pair[1].to_string()));
    let each = |code: fn(&String) -> String| String::from_iter(fields.iter().map(code));
    Methods {
        into_value: format!("Value::List(vec![{}])", each(|field| format!("self.{field}.into_value(),"))),
        zero: format!("Self {{ {} }}", each(|field| format!("{field}: ToValue::zero(),"))),
        from_value: format!(
            "let mut fields = value.into_fields({})?; Some(Self {{ {} }})",
            fields.len(),
            each(|field| format!("{field}: FromValue::from_value(fields.next()?)?,"))
        ),
    }
}

fn variant(body: &[TokenTree]) -> Methods {
    let mut into_arms = String::new();
    let mut from_arms = String::new();
    let mut zero = None;
    // Attributes and payloads are groups, so every identifier at this level names a case.
    let cases = body.iter().enumerate().filter(|(_, token)| matches!(token, TokenTree::Ident(_)));
    for (index, (position, case)) in cases.enumerate() {
        let next = body.get(position + 1);
        if matches!(next, Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis) {
            into_arms += &format!("Self::{case}(payload) => Value::case({index}, payload),");
            from_arms += &format!("Value::Case({index}, Some(it)) => FromValue::from_value(*it).map(Self::{case}),");
            zero.get_or_insert(format!("Self::{case}(ToValue::zero())"));
        } else {
            into_arms += &format!("Self::{case} => Value::Case({index}, None),");
            from_arms += &format!("Value::Case({index}, None) => Some(Self::{case}),");
            zero.get_or_insert(format!("Self::{case}"));
        }
    }
    Methods {
        into_value: format!("match self {{ {into_arms} }}"),
        zero: zero.expect("WIT has no type without cases"),
        from_value: format!("match value {{ {from_arms} _ => None }}"),
    }
}
