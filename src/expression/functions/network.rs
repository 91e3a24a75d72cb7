//! Functions of IPv4 and IPv6 prefixes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bigdecimal::{Signed, ToPrimitive};
use ipnet::IpNet;

use super::{Arguments, Function, MANY, computing};
use crate::{
    expression::{ExpressionError, Result, convert, error::fail, types},
    value::{Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("cidrcontains", 2, 2, contains),
    computing("cidrhost", 2, 2, host),
    computing("cidrnetmask", 1, 1, netmask),
    computing("cidrsubnet", 3, 3, subnet),
    computing("cidrsubnets", 1, MANY, subnets),
];

fn prefix(args: &Arguments) -> Result<IpNet> {
    let text = args.text(0)?;
    unpadded(&text).parse().map_err(|_| ExpressionError::new("not a prefix such as 10.0.0.0/16").quoting(&text))
}

/// Without the leading zeros of its numbers, which OpenTofu ignores.
fn unpadded(text: &str) -> String {
    fn number(mut part: &str) -> &str {
        while let [b'0', next, ..] = part.as_bytes()
            && next.is_ascii_hexdigit()
        {
            part = &part[1..];
        }
        part
    }
    text.split_inclusive(['.', ':', '/']).map(number).collect()
}

fn host_bits(prefix: IpNet) -> u32 {
    u32::from(prefix.max_prefix_len() - prefix.prefix_len())
}

/// The highest number that so many bits hold.
fn highest(bits: u32) -> u128 {
    u128::MAX.checked_shr(u128::BITS - bits).unwrap_or(0)
}

/// The offset must fit the prefix's host bits.
fn address(prefix: IpNet, offset: u128) -> IpAddr {
    match prefix.network() {
        IpAddr::V4(first) => Ipv4Addr::from(first.to_bits() | offset as u32).into(),
        IpAddr::V6(first) => Ipv6Addr::from(first.to_bits() | offset).into(),
    }
}

/// The bits that an argument adds to the prefix.
fn new_bits(args: &Arguments, index: usize, prefix: IpNet) -> Result<u32> {
    let bits = u32::try_from(args.size(index)?).ok().filter(|bits| *bits <= host_bits(prefix));
    bits.ok_or_else(|| {
        let detailed = format!("{prefix} can be extended by at most {} bits", host_bits(prefix));
        ExpressionError::new("the prefix cannot be extended by so many bits").detailed(detailed)
    })
}

fn extended(prefix: IpNet, bits: u32, offset: u128) -> Value {
    Value::String(format!("{}/{}", address(prefix, offset), u32::from(prefix.prefix_len()) + bits))
}

/// Reads an argument as a number that fits so many bits. Negative ones, if allowed, count from the end.
fn numbered(args: &Arguments, index: usize, bits: u32, from_end: bool) -> Result<u128> {
    let number = args.decimal(index)?;
    let size = if number.is_integer() { number.abs().to_u128() } else { None };
    let position = size.and_then(|size| match number.is_negative() {
        true if from_end => highest(bits).checked_sub(size - 1),
        true => None,
        false => Some(size).filter(|size| *size <= highest(bits)),
    });
    position.ok_or_else(|| {
        let detailed = format!("there is no room for number {number}: they go from 0 to {}", highest(bits));
        ExpressionError::new("there is no room for that number").detailed(detailed)
    })
}

fn contains(args: &Arguments) -> Result<Value> {
    let (outer, text) = (prefix(args)?, args.text(1)?);
    let plain = unpadded(&text);
    let inner =
        plain.parse::<IpAddr>().map(|address| address.to_canonical().into()).or_else(|_| plain.parse::<IpNet>());
    let inner = inner.map_err(|_| ExpressionError::new("not an address or a prefix").quoting(&text))?;
    if outer.max_prefix_len() != inner.max_prefix_len() {
        return fail("one argument is IPv4 and the other IPv6");
    }
    Ok(Value::Bool(outer.contains(&inner)))
}

fn host(args: &Arguments) -> Result<Value> {
    let prefix = prefix(args)?;
    Ok(Value::String(address(prefix, numbered(args, 1, host_bits(prefix), true)?).to_string()))
}

fn netmask(args: &Arguments) -> Result<Value> {
    match prefix(args)? {
        IpNet::V4(prefix) => Ok(Value::String(prefix.netmask().to_string())),
        IpNet::V6(_) => fail("only an IPv4 prefix has a netmask"),
    }
}

fn subnet(args: &Arguments) -> Result<Value> {
    let prefix = prefix(args)?;
    let bits = new_bits(args, 1, prefix)?;
    let offset = numbered(args, 2, bits, false)?.checked_shl(host_bits(prefix) - bits).unwrap_or(0);
    Ok(extended(prefix, bits, offset))
}

/// Packs the subnets in order, each at the next boundary of its size.
fn subnets(args: &Arguments) -> Result<Value> {
    let prefix = prefix(args)?;
    let mut free = Some(0_u128);
    let subnets = (1..args.values.len()).map(|index| {
        let bits @ 1..=32 = new_bits(args, index, prefix)? else {
            return Err(convert::mismatch("1 to 32 new bits", args.value(index)));
        };
        let size = 1 << (host_bits(prefix) - bits);
        let start = free.and_then(|free| free.checked_next_multiple_of(size));
        let Some(start) = start.filter(|start| *start <= highest(host_bits(prefix))) else {
            return fail(format!("there is no room left for argument {}", index + 1));
        };
        free = start.checked_add(size);
        Ok(extended(prefix, bits, start))
    });
    subnets.collect::<Result<_>>().map(|all| types::list(Type::String, all))
}
