"""A Pelco-D receiver on a pseudo-terminal."""

import os
import select
import time
import tty

from pointing.emulators.head import Emulator


class Pelco(Emulator):
    def __init__(self, *, unit=1, confirms=True, echoes=False, noise=b"", lens=True, baud=38400):
        super().__init__()
        self.unit, self.confirms, self.echoes, self.noise = unit, confirms, echoes, noise
        self.lens, self._byte_time, self._pending = lens, 10 / baud, b""
        self._line, self._far_end = os.openpty()
        tty.setraw(self._far_end)
        device = os.ttyname(self._far_end)
        self.settings = {"kind": "pelco-d", "device": device, "unit": unit, "baud": baud}

    def release(self):
        os.close(self._line)
        os.close(self._far_end)

    def serve(self):
        if select.select([self._line], [], [], 0.02)[0]:
            self._pending += os.read(self._line, 256)
        while len(self._pending) >= 7:
            frame, self._pending = self._pending[:7], self._pending[7:]
            assert (frame[0], frame[2], frame[6]) == (0xFF, 0, sum(frame[1:6]) % 256)
            time.sleep(7 * self._byte_time)
            if self.head.online and frame[1] == self.unit:
                self.messages.append(frame.hex(" "))
                reply = frame * self.echoes + self._obey(frame)
                time.sleep((len(reply) - 7 * self.echoes) * self._byte_time)
                os.write(self._line, reply)

    def _obey(self, frame):
        opcode, high, low = frame[3:6]
        right, up, zoom = self.head.place
        answers = {0x51: round(right * 100) % 36000, 0x53: round(-up * 100) % 36000}
        if self.lens:
            answers[0x55] = round(zoom * 65535)
        if opcode in answers:
            body = bytes([self.unit, 0, opcode + 8, *divmod(answers[opcode], 256)])
            return self.noise + b"\xff" + body + bytes([sum(body) % 256])
        if opcode == 0x4F:
            self.head.zoom_to((high * 256 + low) / 65535)
        elif opcode % 2 == 0:
            assert max(high, low) <= 0x3F
            right, left, up, down = (opcode >> bit & 1 for bit in (1, 2, 3, 4))
            self.head.turn((right - left) * (high or 0.5) / 63, (up - down) * (low or 0.5) / 63)
        return bytes([0xFF, self.unit, 0, frame[6]]) * self.confirms
