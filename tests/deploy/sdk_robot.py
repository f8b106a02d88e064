"""A robot made of the SDK's classes alone, whose own controller runs until it is released.

It presses START, and then B once it is stiff. It prints what it was sent, when its input ends.
"""

import json
import sys
import threading
import time

from unitree_sdk2py.core import channel
from unitree_sdk2py.idl import default
from unitree_sdk2py.rpc.server import Server
from unitree_sdk2py.utils.crc import CRC

package, domain, pose = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
channel.ChannelConfigHasInterface = channel.ChannelConfigHasInterface.replace("config", "none")
channel.ChannelFactoryInitialize(domain, "lo")
state = getattr(default, f"{package}_msg_dds__LowState_")()
blank = getattr(default, f"{package}_msg_dds__LowCmd_")()
state.imu_state.quaternion, state.mode_machine = [1, 0, 0, 0], 5
for motor, angle in zip(state.motor_state, pose, strict=False):
    motor.q = angle
mode, kps, wrong = {"name": "normal"}, [], []

switcher = Server("motion_switcher")
switcher._SetApiVersion("1.0.0.1")
switcher._RegistHandler(1001, lambda _: (0, json.dumps(mode)), 0)
switcher._RegistHandler(1003, lambda _: (mode.update(name="") or 0, ""), 0)
switcher.Start(False)


def receive(command):
    kps.append(command.motor_cmd[0].kp)
    wrong.append(command.crc != CRC().Crc(command) or getattr(command, "mode_machine", 5) != 5)


states = channel.ChannelPublisher("rt/lowstate", type(state))
commands = channel.ChannelSubscriber("rt/lowcmd", type(blank))
states.Init()
commands.Init(receive, 10)
listener = threading.Thread(target=sys.stdin.read, daemon=True)
listener.start()
print("ready", flush=True)
while listener.is_alive():
    state.tick += 10
    state.wireless_remote = [0, 0, 4 * (len(kps) > 50), 2 * any(kps), *[0] * 36]
    states.Write(state)
    time.sleep(0.01)
print(json.dumps({"kp": [kps[0], max(kps), kps[-1]], "wrong": sum(wrong)}))
