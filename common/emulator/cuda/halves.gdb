# Makes gdb print a __half or a __nv_bfloat16 as its number.
python
import struct

class Number:
    def __init__(self, number):
        self.number = number

    def to_string(self):
        return f"{self.number:.5g}"

def printer_for(value):
    name = value.type.strip_typedefs().tag
    if name == "__half":
        return Number(*struct.unpack("e", struct.pack("H", int(value["bits"]))))
    if name == "__nv_bfloat16":
        return Number(*struct.unpack("f", struct.pack("I", int(value["bits"]) << 16)))
    return None

gdb.pretty_printers.append(printer_for)
end
